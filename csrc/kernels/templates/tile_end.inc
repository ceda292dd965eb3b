/* Forgets the names that tile_body.inc defined, so that it can be included again. */
#undef K
#undef ROWS
#undef VECTORS
#undef LANES
#undef NR
#undef PANEL_BYTES
#undef NARROW
#undef ALWAYS_PACKED
#undef SHARED_STEPS
#undef B_BYTES
#undef EACH_VECTOR
#undef EACH_PART
#undef STRIPS
#undef SHAPE
