// `gather`, which reads an operand at indices that the body computes. An index out of range gives 0.
//
// From a table, each row takes one of the table's rows, such as the angles of its position. Those elements
// are neighbours, so they are loaded in vectors, as any input is. From a lookup, each index takes one element
// of its row's list, such as the logit of a token, with a load of its own.
#pragma once

#include "../tile/vector.cuh"
#include "by_pass.cuh"
#include "map.cuh"
#include "operands.cuh"

namespace xl::row {

/// The members of a Row for operands with `Per::table` and `Per::lookup`. They are no values themselves.
template <class Engine, class Tensor>
struct Table {
  static constexpr bool kGiven = true;
  Engine* engine;
};
template <class Engine, class Tensor>
struct Lookup {
  static constexpr bool kGiven = true;
  Engine* engine;
};

/// Gives `table[index, col % width]`, so a table that is narrower than the row repeats along it.
template <class Engine, class Tensor, class Index>
XL_FN auto gather(const Table<Engine, Tensor>& table, const Index& index) {
  static_assert(!Lifted<Index>::kByElement && kInteger<typename Lifted<Index>::Value>,
                "gather takes one integer for each row from a table; for more, use a lookup");
  using Value = ValueOf<Engine, Tensor>;
  using Col = Unsigned<sizeof(typename Engine::Col)>;
  const auto entries = perRow<Engine>([&](int r) { return converted<i64>(Lifted<Index>(index)(r)); });
  return byPass<Value>(
      [entries](BySlot<Engine, Value>& slots, const Column<Engine>& col) {
        const Arguments& arguments = col.engine().arguments();
        const auto width = converted<Col>(greater<i64>(Tensor::width(arguments), 1));
        forEachRun<Engine, Tensor::kAccess>([&](int r, int s, auto run) {
          constexpr int kCount = decltype(run)::kValue;
          const i64 first = static_cast<Col>(col(r, s)) % width;
          const bool exists = Tensor::has(arguments, entries(r), 0);
          const auto vector =
              loadVector<kCount>(exists, addressOf<Tensor>(arguments, exists ? entries(r) : 0, first));
          constexpr bool kHasZero = !kSame<typename Tensor::Element, f8e8m0fnu>;
          XL_UNROLL
          for (int i = 0; i < kCount; ++i)
            slots[r * Engine::kSlots + s + i] = kHasZero || exists ? static_cast<Value>(vector[i]) : Value{};
        });
      },
      Column<Engine>{table.engine});
}

template <class Engine, class Tensor, class Index>
struct LookedUp : Composite<Source<Engine>, Index> {
  using Value = ValueOf<Engine, Tensor>;

  XL_FN Value operator()(int r, int s) const {
    const auto index = converted<i64>(itemOf<1>(*this)(r, s));
    const bool exists = static_cast<u64>(index) < static_cast<u64>(Tensor::width(this->engine().arguments()));
    return exists ? static_cast<Value>(this->engine().template fetch<Tensor>(r, index)) : Value{};
  }
};

/// Gives `lookup[row, index]`. The result is by row, by element or by place, as the index is.
template <class Engine, class Tensor, class Index>
XL_FN auto gather(const Lookup<Engine, Tensor>& lookup, const Index& index) {
  static_assert(kInteger<typename Lifted<Index>::Value>, "gather takes integers as its indices");
  const LookedUp<Engine, Tensor, Lifted<Index>> found{{{lookup.engine}, {index}}};
  if constexpr (Lifted<Index>::kByElement) {
    return found;
  } else {
    return perRow<Engine>([&](int r) { return found(r, 0); });
  }
}

/// An optional table or lookup that the call lacks has its fallback at every index.
template <class Engine, class T, class Index>
XL_FN auto gather(const NoInput<Engine, T>& missing, const Index& /*index*/) {
  return missing;
}
template <class Engine, class T, class Index>
XL_FN auto gather(const NoRowInput<Engine, T>& missing, const Index& index) {
  return map([](T fallback, auto /*index*/) { return fallback; }, missing, index);
}

}  // namespace xl::row
