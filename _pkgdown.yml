template:
  bootstrap: 5

reference:
  - title: CP decomposition
    contents: [cp_als, rankfold_constraints, cp_scores, predict.rankfold_cp]
  - title: PARAFAC2 and Tucker
    contents: [parafac2_als, predict.rankfold_parafac2, tucker_als, tucker_rotate, predict.rankfold_tucker]
  - title: Validating a CP model
    contents: [cp_select, cp_split_half, cp_bootstrap, cp_consistency, cp_match]
  - title: Low-rank part and outliers
    contents: [rpmtf, rpmtf_outliers, rpmtf_diagnostics, predict.rankfold_rpmtf]
  - title: Linked data
    contents: [gmmm, gmmm_block, gmmm_variance, gmmm_noise, predict.rankfold_gmmm]
  - title: Every fit
    contents: [rankfold_fit, autoplot.rankfold_cp, rankfold-package]
  - title: Getting data in
    contents: [rankfold_data, sparse_tensor, tensor_scale, eem_scatter]
  - title: Tensor algebra
    contents: [tensor_unfold, tensor_kruskal, tensor_rank]
