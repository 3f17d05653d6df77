"""One reader for each file format. `signal.images.open_image` chooses among them."""
