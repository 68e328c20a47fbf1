// Trusts its indices: the difference from our kernel is what the checks cost.
const int i = g * ITEMS + t;
const int4 at = ((global const int4 *)ix)[i];
((global real4 *)out)[i] = (real4)(a[at.x], a[at.y], a[at.z], a[at.w]);
