"""The static site: one module prepares each page, and `site` writes them."""
