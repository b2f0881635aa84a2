"""Labels, and checks measured against them."""
