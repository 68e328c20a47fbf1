//! Operators from other fields, written from the manual alone, in two rounds of 15.

files! {
    "fields":
    "american_put" "bootstrap_regression" "cone_backproject" "dedisperse"
    "deformable_attention" "eri_ssss" "fock_build" "gain_calibration"
    "gp_likelihood" "group_norm_silu" "heston_asian" "polyphase_resample"
    "staggered_dslash" "stereo_match" "two_stream"

    "arm_jacobian" "blend_skinning" "boris_push" "current_deposit"
    "field_aware_fm" "fmm_m2l" "kirchhoff_migration" "lbm_d3q27"
    "lqr_riccati" "mesh_distance" "neo_hookean_forces" "ocean_pressure_gradient"
    "plastic_return_map" "reaction_rates" "smith_waterman"
}
