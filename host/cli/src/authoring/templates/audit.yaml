# Optional. It goes beside the .wasm file in the host's plugin folder.
match: {kinds: [Pod]}
settings:
  label: team
