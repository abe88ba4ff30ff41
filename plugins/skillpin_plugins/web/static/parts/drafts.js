// What has been typed into forms and not yet sent. It stays in this tab, until that is closed or its user signs out.

const PREFIX = "draft ";

export function draft(key) {
  const name = PREFIX + key;
  return {
    read: () => JSON.parse(sessionStorage.getItem(name)) ?? undefined,
    forget: () => sessionStorage.removeItem(name),
    save(filled) {
      try {
        sessionStorage.setItem(name, JSON.stringify(filled ?? null));
      } catch {
        this.forget(); // It is too long for the browser, and an older draft must not pass for it.
      }
    },
  };
}

export function forgetDrafts() {
  for (const name of Object.keys(sessionStorage)) if (name.startsWith(PREFIX)) sessionStorage.removeItem(name);
}
