"""Other programs' weight files: fetching them, reading them, and filling a network from them."""
