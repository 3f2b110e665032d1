// The scans. Each body is one verb, and writes one value for each element.

template <class Row>
constexpr int kDirectionOf = Row::reverse != 0 ? kReverse : 0;

/// Integers wrap to the output's type, so one of up to 32 bits needs only 32 bits of each total.
template <class Row, class Stored = typename decltype(Row::output)::Stored>
constexpr bool kWrapsEarly =
    !kFloat<typename decltype(Row::output)::Element> && !kSame<Stored, bool> && sizeof(Stored) <= 4;

template <class Row, template <class, class> class Rule>
XL_FN void scanAndWrap(Row& row) {
  using Stored = typename decltype(row.output)::Stored;
  if constexpr (kWrapsEarly<Row>) {
    struct Narrow {
      using Integer = u32;
    };
    row.output = wrap<Stored>(scanBy<kDirectionOf<Row>>(row.input, Rule<Narrow, u32>{}));
  } else {
    using X = decltype(row.input);
    row.output =
        wrap<Stored>(scanBy<kDirectionOf<Row>>(row.input, Rule<typename X::Engine, typename X::Value>{}));
  }
}

template <class Row>
XL_FN void cumsumRows(Row& row) {
  scanAndWrap<Row, SumRule>(row);
}

template <class Row>
XL_FN void cumprodRows(Row& row) {
  scanAndWrap<Row, CumprodRule>(row);
}

template <class Row>
XL_FN void cummaxRows(Row& row) {
  row.output = cummax<kDirectionOf<Row>>(row.input);
}

template <class Row>
XL_FN void cumminRows(Row& row) {
  row.output = cummin<kDirectionOf<Row>>(row.input);
}

template <class Row>
XL_FN void logcumsumexpRows(Row& row) {
  row.output = logcumsumexp<kDirectionOf<Row>>(row.input);
}
