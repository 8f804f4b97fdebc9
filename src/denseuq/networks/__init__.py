"""A network's trunk turns an image into features, and its heads turn features and z into outputs."""
