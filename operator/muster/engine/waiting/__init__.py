"""Who is next, and what is kept for them."""
