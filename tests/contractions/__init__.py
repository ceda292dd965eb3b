"""dot, tensordot and einsum."""
