// The KL divergence of softmax(student) from softmax(teacher), in one read of each.
// With p for the teacher's, it is the mean under p of (teacher - student), less the gap between the
// logsumexps.

template <class Row>
XL_FN void klDivergence(Row& row) {
  const auto [p, q] =
      together(exponentialsOf(row.teacher, row.teacher - row.student), exponentialsOf(row.student));
  row.divergence = p.mean() - (p.max() - q.max()) - (p.logSum() - q.logSum());
}
