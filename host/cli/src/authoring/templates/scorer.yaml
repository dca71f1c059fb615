# Optional. It goes beside the .wasm file in the host's plugin folder.
settings:
  label: cost
