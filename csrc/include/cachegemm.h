/* What the library exports. */
#ifndef CACHEGEMM_H
#define CACHEGEMM_H

/* The most threads that a product uses, unless it is given a count of its own. */
int cachegemm_get_num_threads(void);
void cachegemm_set_num_threads(int threads);

#endif
