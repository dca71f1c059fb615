# It goes beside the .wasm file in the host's plugin folder. The directory must exist there.
grants:
  directory: {path: store, writable: true}
