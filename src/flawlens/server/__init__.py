"""What answers over HTTP: the guarded base that every local server shares, and `serve`."""
