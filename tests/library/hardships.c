/* Loads the library, and multiplies under the hardship that it is given: hardships LIBRARY NAME.
 * It is meant for the reproducible mode, in which every result has to have the same bits. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cachegemm.h"

enum { SIDE = 600, CALLERS = 6, COLUMNS = 102, PLAIN = 111, TRANSPOSED = 112, LOWER = 122 };

typedef double square[SIDE * SIDE];
static square a, results[CALLERS + 1];

static void *library;
static void (*dgemm)(int, int, int, int, int, int, double, const double *, int, const double *, int,
                     double, double *, int);
static void (*dsyrk)(int, int, int, int, int, double, const double *, int, double, double *, int);
static void (*zgemm)(int, int, int, int, int, int, const void *, const void *, int, const void *,
                     int, const void *, void *, int);
static __typeof__(cachegemm_gemm) *native;

static void require(int holds, const char *what) {
    if (!holds) {
        (void)fprintf(stderr, "failed: %s\n", what);
        _exit(1);
    }
}

static void load(const char *path) {
    library = dlopen(path, RTLD_NOW);
    require(library != NULL, "dlopen");
    *(void **)&dgemm = dlsym(library, "cblas_dgemm");
    *(void **)&dsyrk = dlsym(library, "cblas_dsyrk");
    *(void **)&zgemm = dlsym(library, "cblas_zgemm");
    *(void **)&native = dlsym(library, "cachegemm_gemm");
}

static void *multiply(void *c) {
    dgemm(COLUMNS, TRANSPOSED, PLAIN, SIDE, SIDE, SIDE, 0.3, a, SIDE, a, SIDE, 0, c, SIDE);
    dsyrk(COLUMNS, LOWER, PLAIN, SIDE, SIDE, -1, a, SIDE, 0.7, c, SIDE);
    const double alpha[] = {0.3, -1.1}, beta[] = {-1.7, 0.9};
    zgemm(COLUMNS, TRANSPOSED, PLAIN, SIDE / 4, SIDE / 4, SIDE, alpha, a, SIDE, a + 1, SIDE, beta,
          c, SIDE / 2);
    return NULL;
}

/* Compares the first `count` results with one that is made at ease. */
static void check(int count) {
    multiply(results[CALLERS]);
    require(results[CALLERS][SIDE] != 0, "a product");
    for (int i = 0; i < count; i++)
        require(memcmp((char *)results[i], (char *)results[CALLERS], sizeof(square)) == 0,
                "the same bits");
}

static void without_memory(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    setrlimit(RLIMIT_AS, &(struct rlimit){0, limit.rlim_max});
    const cachegemm_matrix x = {a,    CACHEGEMM_FLOAT64, 0,         SIDE,
                                SIDE, SIDE * sizeof *a,  sizeof *a, 0};
    cachegemm_matrix out = x;
    out.data = results[0];
    require(native(&x, &x, &out, NULL) == CACHEGEMM_NO_MEMORY, "no workspace is to be had");
    multiply(results[0]);
    setrlimit(RLIMIT_AS, &limit);
    check(1);
}

static void from_threads(void) {
    pthread_t callers[CALLERS];
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, (size_t)64 * 1024);
    for (int i = 0; i < CALLERS; i++)
        require(!pthread_create(&callers[i], i % 2 ? &small_stack : NULL, multiply, results[i]),
                "a thread");
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    check(CALLERS);
}

static atomic_int stopping;

static void *keep_multiplying(void *c) {
    while (!stopping)
        multiply(c);
    return NULL;
}

static void across_forks(void) {
    pthread_t busy;
    multiply(results[0]);
    pthread_create(&busy, NULL, keep_multiplying, results[1]);
    for (int i = 0; i < 4; i++) {
        const pid_t child = fork();
        if (child == 0) {
            check(1);
            _exit(0);
        }
        int status = 1;
        waitpid(child, &status, 0);
        require(status == 0, "the child of a fork");
    }
    stopping = 1;
    pthread_join(busy, NULL);
    check(2);
}

/* Workers are still spinning when the library is closed. */
static void across_closes(const char *path) {
    for (int i = 0; i < 3; i++) {
        multiply(results[i]);
        require(dlclose(library) == 0, "dlclose");
        usleep(2000);
        load(path);
    }
    check(3);
}

int main(int argc, char **argv) {
    require(argc == 3, "two arguments");
    for (int i = 0; i < SIDE * SIDE; i++)
        a[i] = 1.0 / (i % 1009 + 1);
    load(argv[1]);
    if (strcmp(argv[2], "memory") == 0)
        without_memory();
    else if (strcmp(argv[2], "threads") == 0)
        from_threads();
    else if (strcmp(argv[2], "fork") == 0)
        across_forks();
    else
        across_closes(argv[1]);
    puts("right");
    return 0;
}
