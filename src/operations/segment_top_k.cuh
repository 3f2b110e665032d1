// Top-k of segments, as a body of the row language. Each stage finds the next kRound winners: it keeps the
// best Entries (select/order.cuh) that are below the last one of the stage before. So a k of 20 reads a
// segment three times.

template <class X, class Ranking, int kSize>
struct BestBelow : Reducer<X> {
  using Engine = typename X::Engine;
  using Entry = typename Ranking::Entry;
  using State = BestList<Entry, kSize, (kSize > 1) + (kSize > 2) + (kSize > 4)>;
  static_assert(kSize <= 8);
  PerRow<Engine, Entry> most;

  XL_FN static State identity() { return {}; }
  XL_FN static State combine(int /*r*/, const State& a, const State& b) { return State::merged(a, b); }
  XL_FN State partial(int r) const {
    const auto entryOf = [&](int s) -> Entry {
      const Entry entry = Ranking::entryOf(Ranking::keyOf(this->operand()(r, s)), this->engine().col(r, s));
      return this->engine().holds(r, s) && entry <= most(r) ? entry : 0;
    };
    State best;
    best.template take<Engine::kSlots>(entryOf, true);
    return best;
  }
  template <class StateOf>
  XL_FN auto result(StateOf stateOf) const {
    return perRow<Engine>(stateOf);
  }
};

template <class Row>
XL_FN void topKOfSegments(Row& row) {
  using Input = decltype(row.input);
  using Engine = typename Input::Engine;
  using Element = typename Input::Element;
  using Entry = Unsigned<Row::entryBytes>;
  using Ranking = Order<Element, Entry, Row::largest != 0>;
  Engine& engine = row.input.engine();
  auto most = perRow<Engine>([](int /*r*/) { return ~Entry{0}; });
  XL_NO_UNROLL
  for (int first = 0; first < Engine::kPlaces; first += Row::round) {
    const auto best = together(BestBelow<Input, Ranking, Row::round>{{{{row.input}}}, most});
    const auto colAt = [&](int r, int place) {
      Entry found = 0;
      XL_UNROLL
      for (int i = 0; i < Row::round; ++i) found = first + i == place ? best.values[r].entries[i] : found;
      return found == 0 ? -1 : Ranking::colOf(found);
    };
    // The value is read again, because an Entry has neither the sign of a zero nor the payload of a NaN.
    const auto valueAt = [&](int r, int place) {
      const i64 col = colAt(r, place);
      return col >= 0 ? engine.template fetch<typename Input::InMemory>(r, col)
                      : widen(Row::largest ? lowest<Element>() : highest<Element>());
    };
    row.indices.writeSome(first, Row::round, colAt);
    if constexpr (decltype(row.output)::kGiven) row.output.writeSome(first, Row::round, valueAt);
    most =
        perRow<Engine>([&](int r) { return greater<Entry>(best.values[r].entries[Row::round - 1], 1) - 1; });
  }
}
