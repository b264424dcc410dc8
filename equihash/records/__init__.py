"""Reading headers, blocks, node replies and vector records as people have them."""
