"""Finds and keeps the results of one step, with the files that they depend on. All of it blocks."""

import time
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from skillpin import limits
from skillpin.cache.keys import key_of
from skillpin.cache.paths import Stamper, UnstampableError, texts_in
from skillpin.cache.store import CacheStore, Entry
from skillpin.disk.state_folder import StateFolder
from skillpin.file_store.layout import Holder
from skillpin.file_store.run_files import RunFiles
from skillpin.files.finding import hashes_in
from skillpin.flows.plan import BoundSkill
from skillpin.records import Json


class CachedResults:
    """The cache, as one step with these inputs sees it. Its methods raise `UnstampableError` and `OSError`.

    Args:
        options: The values of the step's keys that plugins add.
        lifetime: The step's `cache`, in seconds.
        run_files: The files of the step's run.
    """

    def __init__(
        self,
        state_folder: StateFolder,
        bound: BoundSkill,
        inputs: Json,
        *,
        options: Mapping[str, Any],
        lifetime: float,
        run_files: RunFiles,
    ) -> None:
        self._store = CacheStore(state_folder)
        self._stamper = Stamper(ignored=state_folder.path)
        self._bound = bound
        self._inputs = inputs
        self._options = options
        self._lifetime = lifetime
        self._run_files = run_files

    def key(self) -> str:
        """Return the key, by the files as they are now."""
        texts = texts_in(self._inputs) if self._bound.reached_effects != "none" else ()
        return key_of(self._bound, self._inputs, options=self._options, files=self._stamper.stamps(texts))

    def find(self, key: str) -> Entry | None:
        """Return the entry with this key, if it is fresh and the files that its inner steps read are unchanged."""
        entry = self._store.get(key, self._lifetime)
        if not entry:
            return None
        now = self._stamper.stamps(entry["files"])
        if any(now.get(text) != stamp for text, stamp in entry["files"].items()):
            return None
        # A run that only knows the hash of a file gets nothing that was made of it.
        given = self._bound.skill.inputs.places.find(self._inputs)
        has_inputs = all(self._run_files.has(file["$file"]) for _, file in given)
        return entry if has_inputs and self._run_files.take(entry.get("stored", ())) else None

    def keep(self, outputs: Json, *, run_id: str, started: float, key_before: str | None, inner: set[str]) -> None:
        """Store a result, unless a file that it may have read has changed since the step started.

        Args:
            key_before: The key when the step started, if that is known.
            inner: The texts that were given to those of its inner steps that read.
        """
        key = self.key()
        files: dict[str, str | None] = {**self._stamper.stamps(inner)}
        if key != (key_before or key) or self._stamper.last_change > started:
            return
        if len(files) > limits.CACHE_FOLDER_FILES:
            raise UnstampableError(f"its steps read over {limits.CACHE_FOLDER_FILES:,} files")
        # A file that was missing may be there next time.
        missing = [text for text in inner - files.keys() if "." in text or "/" in text]
        files |= dict.fromkeys(sorted(missing, key=len)[: limits.CACHE_FOLDER_FILES])
        entry: Entry = {"run": run_id, "created": time.time(), "outputs": outputs, "files": files}
        if stored := self._run_files.share(hashes_in(to_json(outputs)), Holder("cache", key)):
            entry["stored"] = stored
        self._store.put(key, entry, self._lifetime)
