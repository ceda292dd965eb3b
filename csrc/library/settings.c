/* Reads the environment once. BLAS has no way to refuse a call, so a bad value is named on standard
 * error, and the default serves. */
#include "library/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "include/cachegemm.h"
#include "kernels/catalogue.h"
#include "system/threads.h"

_Static_assert(CACHEGEMM_STANDARD - 1 == CG_STANDARD &&
                   CACHEGEMM_BATCH_INVARIANT - 1 == CG_BATCH_INVARIANT,
               "the public modes are the core's, counted from 1");

enum { WORD_BYTES = 32 };

cg_library_settings cg_settings_in_force;
static cg_mode first_mode;

/* A variable's value in lower case, without the spaces around it. Returns false if it is empty. */
static bool read_word(const char *variable, char word[WORD_BYTES]) {
    const char *text = getenv(variable); /* NOLINT(concurrency-mt-unsafe): nothing here sets one */
    text = text ? text + strspn(text, " \t\r\n") : "";
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    (void)snprintf(word, (size_t)cg_min((ptrdiff_t)length + 1, WORD_BYTES), "%s", text);
    for (char *letter = word; *letter; letter++) /* not tolower, which depends on the locale */
        *letter = (char)(*letter >= 'A' && *letter <= 'Z' ? *letter - 'A' + 'a' : *letter);
    return length > 0;
}

static void ignore(const char *variable, const char *rule) {
    char word[WORD_BYTES];
    read_word(variable, word);
    (void)fprintf(stderr, "cachegemm: %s must be %s, so '%s' is ignored\n", variable, rule, word);
}

static cg_mode read_mode(void) {
    static const char *const names[] = {"standard", "reproducible", "fast", "batch_invariant"};
    char word[WORD_BYTES];
    if (!read_word("CACHEGEMM_MODE", word))
        return CG_STANDARD;
    for (cg_mode mode = CG_STANDARD; mode <= CG_BATCH_INVARIANT; mode++)
        if (strcmp(word, names[mode]) == 0)
            return mode;
    ignore("CACHEGEMM_MODE", "standard, reproducible, fast or batch_invariant");
    return CG_STANDARD;
}

static void read_environment(void) {
    cg_library_settings *settings = &cg_settings_in_force;
    const cg_caches caches = cg_sensible_caches(cg_reported_caches("", true));
    char word[WORD_BYTES];
    if (!cg_set_up_machine(&settings->machine, read_word("CACHEGEMM_ISA", word) ? word : NULL,
                           caches)) {
        ignore("CACHEGEMM_ISA", "an instruction set that this CPU has");
        cg_set_up_machine(&settings->machine, NULL, caches);
    }
    if (cg_threads_in_environment() < 0)
        ignore("CACHEGEMM_NUM_THREADS", "an integer from 1 to 1024");
    settings->mode = first_mode = read_mode();
    settings->reports = read_word("CACHEGEMM_REPORT", word) && strcmp(word, "0") != 0;
    atomic_store_explicit(&settings->ready, true, memory_order_release);
}

void cg_read_settings(void) {
    static cg_once once = CG_NEW_ONCE;
    cg_call_once(&once, read_environment);
}

cachegemm_mode cachegemm_get_mode(void) {
    return (cachegemm_mode)(cg_get_settings()->mode + 1);
}

cachegemm_status cachegemm_set_mode(cachegemm_mode mode) {
    if ((unsigned)mode > CACHEGEMM_BATCH_INVARIANT)
        return CACHEGEMM_BAD_OPTION;
    cg_library_settings *settings = cg_get_settings();
    settings->mode = mode ? (cg_mode)(mode - 1) : first_mode;
    return CACHEGEMM_OK;
}

const char *cachegemm_isa(void) {
    return cg_isa_name(&cg_get_settings()->machine);
}

const char *cachegemm_version(void) {
    return CACHEGEMM_VERSION;
}
