"""The sizes past which skillpin refuses at once. docs/limits.md lists them for users."""

MB = 1024 * 1024
GB = 1024 * MB

YAML_BYTES = 8 * MB
YAML_LEVELS = 64
YAML_NODES = 1_000_000
PACK_BYTES = 256 * MB
PACK_FILES = 20_000
RESULT_BYTES = 256 * MB
FILE_BYTES = 16 * GB
DOWNLOADED_BYTES = 2 * GB  # A process keeps copies of the latest files of a remote store, up to this.
LOOP_ITEMS = 1_000_000
NESTING = 16
WAIT_SECONDS = 3653 * 86400  # Ten years, for a sleep or an `expires`.
SHORT_SLEEP_SECONDS = 60  # A longer sleep pauses its run.
DATA_LEVELS = 200  # As far as pydantic's parser goes.
ERRORS = 1000
CACHE_BYTES = 1024 * MB  # `gc` brings the cache down to this.
CACHE_FOLDER_FILES = 10_000  # A step that is given a larger folder runs without the cache.
