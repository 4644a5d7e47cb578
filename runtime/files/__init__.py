"""The machinery of the file tools. Everything here blocks, and fails with an `OSError`."""
