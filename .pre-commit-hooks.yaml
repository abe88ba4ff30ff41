- id: skillpin-check
  name: skillpin check
  description: Find every fault of the project's packs and flows.
  entry: skillpin check
  language: system  # The project's own environment, which has its packs and their libraries.
  files: (\.(py|ya?ml|md)|skillpin\.lock)$
  pass_filenames: false
