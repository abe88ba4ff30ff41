// Remembers how far each entry of the browser's history was scrolled. The browser itself would restore that too early,
// while the page is still loading.

let entry = null; // The name of the entry whose page is shown.

history.scrollRestoration = "manual";

function remember() {
  if (entry) sessionStorage.setItem(entry, scrollY);
}

/**
 * Call it when the address has changed, before the page does. It gives a function to call once the new page is shown,
 * which scrolls to where that was left, and tells whether it had been visited.
 */
export function arrive() {
  remember();
  entry = null;
  if (!history.state?.entry) history.replaceState({ entry: `scroll ${Date.now()} ${Math.random()}` }, "");
  const arrived = history.state.entry;
  return () => {
    entry = arrived;
    const position = sessionStorage.getItem(entry);
    if (position !== null) scrollTo(0, Number(position));
    return position !== null;
  };
}

addEventListener("pagehide", remember);
