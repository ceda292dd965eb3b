/* Keeps whole plans in a table. A thread that finds an entry in use does not wait for it, so a fork
 * can leave none in the way. */
#include "drivers/whole_plans.h"

#include "drivers/plan_key.h"

typedef struct {
    uint64_t words[CG_MOST_KEY_WORDS], types;
    cg_bounds bounds;
} whole_key;

enum { WHOLE_PLANS = 64 };
static struct whole_entry {
    _Alignas(CG_LINE) atomic_bool in_use;
    whole_key key;
    cg_plan plan;
} whole_plans[WHOLE_PLANS];

void cg_make_or_recall_plan(cg_plan *plan, const cg_problem *p, cg_axis *axes, cg_bounds bounds,
                            const cg_machine *machine) {
    if (!cg_has_plan_key(p, machine)) {
        cg_make_plan(plan, p, axes, bounds, machine);
        return;
    }
    whole_key key;
    cg_make_plan_key(key.words, p, machine);
    key.types = (uint64_t)p->a.type << 32 | p->b.type << 24 | p->out.type << 16 | p->scale << 8 |
                p->a.conjugate << 3 | p->b.conjugate << 2 | p->out.conjugate << 1 |
                cg_is_unscaled(p);
    key.bounds = bounds;
    struct whole_entry *e = &whole_plans[cg_place_of_plan(key.words) % WHOLE_PLANS];
    const bool ours = !atomic_exchange_explicit(&e->in_use, true, memory_order_acquire);
    /* NOLINTNEXTLINE(cert-exp42-c,cert-flp37-c,bugprone-suspicious-*): no bound is NaN or -0 */
    if (ours && memcmp(&e->key, &key, sizeof key) == 0) {
        cg_reuse_plan(plan, &e->plan, p);
    } else {
        cg_make_plan(plan, p, axes, bounds, machine);
        if (ours) {
            e->key = key;
            e->plan = *plan;
        }
    }
    if (ours)
        atomic_store_explicit(&e->in_use, false, memory_order_release);
}
