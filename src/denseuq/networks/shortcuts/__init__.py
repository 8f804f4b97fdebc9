"""No convolution has a shortcut."""
