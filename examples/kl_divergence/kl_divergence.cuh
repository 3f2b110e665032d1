// Computes KL(p || q) for p = softmax(teacher) and q = softmax(student), in one read of each input. That is
// the mean under p of (teacher - student), minus logsumexp(teacher), plus logsumexp(student).

template <class Row>
XL_FN void klDivergence(Row& row) {
  const auto [p, q] =
      together(exponentialsOf(row.teacher, row.teacher - row.student), exponentialsOf(row.student));
  row.divergence = p.mean() - (p.max() - q.max()) - (p.logSum() - q.logSum());
}
