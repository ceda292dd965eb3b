"""Ways in from other libraries, which then use cachegemm without calling it."""
