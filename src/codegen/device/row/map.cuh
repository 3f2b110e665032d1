// `map`, from which all arithmetic on values is made. It computes numbers and values by row at once, and
// builds a lazy expression (an expression template) for values by element.
//
// A shallow expression is a tree of Mapped: `row.x * 2 + 1` is Mapped<add, Mapped<multiply, x, 2>, 1>. A deep
// one, such as `((a * x + b) * x + c) * x ...`, cannot be a tree. NVRTC takes a nested struct apart each time
// that a function returns it, which takes cubic time in the depth, and it refuses a depth of 200. So a deep
// expression is a Chain: a first value and a flat list of Links, each of which applies one function to the
// previous Link's result. The Chain keeps the operands of all its Links in one array of bytes.
#pragma once

#include "values.cuh"

namespace xl::row {

/// Members that give a clear message when a body assigns to a value by element, or branches on one.
#define XL_LAZY                                                                                            \
  template <class X>                                                                                       \
  XL_FN void operator=(const X& /*x*/) const {                                                             \
    static_assert(kNever<X>, "a value by element is a lazy expression; give the new one a new name");      \
  }                                                                                                        \
  XL_FN explicit operator bool() const {                                                                   \
    static_assert(kNever<Value>, "an element's value cannot decide a branch; use where(condition, a, b)"); \
    return false;                                                                                          \
  }

template <class Function, class Order, class... Parts>
struct Mapped;
template <class Function, int... kIndex, class... Parts>
struct Mapped<Function, Indices<kIndex...>, Parts...> : Composite<Parts...> {
  using Value = decltype(declared<Function>()(declared<typename Parts::Value>()...));
  static constexpr int kSteps = (1 + ... + Parts::kSteps);
  Function function;

  XL_FN Value operator()(int r, int s) const { return function(Item<kIndex, Parts>::item(r, s)...); }
  XL_LAZY
};

/// Marks the operand of a Link that is the previous Link's result.
struct Previous {
  static constexpr int kSteps = 0;
  template <class Deep>
  XL_FN Previous(const Deep& /*deep*/) {}
};

/// Whether a Chain must store a T in its bytes. An input such as `row.x` holds only the Engine's address,
/// with which every Chain's bytes start, so it is read from offset 0.
template <class T, class = void>
constexpr bool kTakesRoom = !__is_empty(T);
template <class T>
constexpr bool kTakesRoom<T, decltype(static_cast<void>(declared<T>().enginePointer))> = sizeof(T) >
                                                                                         sizeof(void*);

/// The offset of item `which` among the Ts, if they are stored after `used` bytes. An item that takes no room
/// has the offset 0. If `which` is past the last item, the result is the offset at which the items end.
template <class... T>
XL_FN constexpr int itemOffset(int which, int used) {
  static_assert(((alignof(T) <= 16) && ...));
  constexpr int kSizes[] = {(kTakesRoom<T> ? int{sizeof(T)} : 0)...}, kAlignments[] = {int{alignof(T)}...};
  for (int i = 0; i < int{sizeof...(T)}; ++i) {
    if (kSizes[i] > 0) used = (used + kAlignments[i] - 1) & -kAlignments[i];
    if (i == which) return kSizes[i] > 0 ? used : 0;
    used += kSizes[i];
  }
  return used;
}
template <class T, int kAt>
XL_FN const T& stored(const u8* bytes) {
  return *reinterpret_cast<const T*>(bytes + kAt);
}
template <int kAt, class T>
XL_FN void put(u8* bytes, const T& item) {
  if constexpr (kAt > 0) XL_COPY(bytes + kAt, &item, sizeof(T));
}

/// The state of a Chain's evaluation: the result so far, from the first `kUsed` of the Chain's bytes.
template <class T, int kUsed>
struct ChainCursor {
  T value;
  const u8* bytes;
  int r, s;
};
template <class Operand, int kAt, class T>
XL_FN auto operandOf(T soFar, const u8* bytes, int r, int s) {
  if constexpr (kSame<Operand, Previous>) {
    return soFar;
  } else {
    return stored<Operand, kAt>(bytes)(r, s);
  }
}

/// One step of a Chain. The type does not include the Link's offset, so that Links which do the same thing
/// share one type, and the Chain's mangled name stays short.
template <class Function, class Order, class... Operands>
struct Link;
template <class Function, int... kIndex, class... Operands>
struct Link<Function, Indices<kIndex...>, Operands...> {
  static constexpr int kCount = sizeof...(Operands), kSteps = (1 + ... + Operands::kSteps);
  template <int kWhich, int kUsed>
  static constexpr int kAt = itemOffset<Operands..., Function>(kWhich, kUsed);

  template <int kUsed, class... A>
  XL_FN static void write(u8* bytes, const Function& function, const A&... a) {
    (put<kAt<kIndex, kUsed>, Operands>(bytes, a), ...);
    put<kAt<kCount, kUsed>>(bytes, function);
  }
  template <class T, int kUsed>
  XL_FN friend auto operator->*(ChainCursor<T, kUsed> from, Link /*link*/) {
    auto next = stored<Function, kAt<kCount, kUsed>>(from.bytes)(
        operandOf<Operands, kAt<kIndex, kUsed>>(from.value, from.bytes, from.r, from.s)...);
    return ChainCursor<decltype(next), kAt<kCount + 1, kUsed>>{next, from.bytes, from.r, from.s};
  }
};

template <class Deep, class = void>
struct Extension;

/// The bytes hold the Engine's address, the first value, and each Link's operands and function, so one memcpy
/// copies the whole expression.
template <class EngineType, class T, u32 kOperands, int kBytes, class First, class... Links>
struct Chain {
  using Engine = EngineType;
  using Value = T;
  static constexpr bool kByElement = true, kHasGroups = false;
  static constexpr u32 kReads = kOperands;
  static constexpr int kSteps = (First::kSteps + ... + Links::kSteps);
  alignas(16) u8 bytes[kBytes];

  template <class Last, class Deep, class... Rest>
  XL_FN Chain(Last /*link*/, const Deep& deep, const Rest&... rest) {
    Extension<Deep>::copy(bytes, deep);
    Last::template write<Extension<Deep>::kUsed>(bytes, rest...);
  }
  /// With the default copy constructor, a function would return a Chain byte by byte, instead of building it
  /// in the caller's memory.
  XL_FN Chain(const Chain& other) { XL_COPY(bytes, other.bytes, kBytes); }

  XL_FN Engine& engine() const { return *stored<Engine*, 0>(bytes); }
  XL_FN void prepare() const {}
  XL_FN T operator()(int r, int s) const {
    const auto first = stored<First, itemOffset<First>(0, sizeof(Engine*))>(bytes)(r, s);
    return (ChainCursor<typename First::Value, itemOffset<First>(1, sizeof(Engine*))>{first, bytes, r, s}
                ->*...->*Links{})
        .value;
  }
  XL_LAZY
};

/// Says how to append a Link to the expression `Deep`. An expression that is not a Chain becomes the first
/// value of a new Chain.
template <class Deep, class>
struct Extension {
  static constexpr int kUsed = itemOffset<Deep>(1, sizeof(void*));
  template <class T, u32 kReads, int kBytes, class Last>
  using With = Chain<typename Deep::Engine, T, kReads, kBytes, Deep, Last>;

  XL_FN static void copy(u8* bytes, const Deep& deep) {
    const auto* engine = &deep.engine();
    XL_COPY(bytes, &engine, sizeof(engine));
    put<itemOffset<Deep>(0, sizeof(engine))>(bytes, deep);
  }
};
/// A Chain grows to 200 Links, because Clang limits a fold expression to 256 terms. It then becomes the first
/// value of a new Chain.
template <class Engine, class Old, u32 kOld, int kOldBytes, class First, class... Links>
struct Extension<Chain<Engine, Old, kOld, kOldBytes, First, Links...>,
                 If<(sizeof...(Links) < 200), void, int>> {
  static constexpr int kUsed = kOldBytes;
  template <class T, u32 kReads, int kBytes, class Last>
  using With = Chain<Engine, T, kReads, kBytes, First, Links..., Last>;

  template <class Deep>
  XL_FN static void copy(u8* bytes, const Deep& deep) {
    XL_COPY(bytes, deep.bytes, kUsed);
  }
};

/// This is declared only for use in `decltype`.
template <class Deep>
XL_FN Extension<Deep> extensionOf(const Deep& deep);

/// The depth from which an expression is a Chain.
constexpr int kChainDepth = 12;
template <class A>
constexpr int kDepth = 0;

/// The index of the first of the deepest parts.
template <class... Parts>
XL_FN constexpr int deepest() {
  constexpr int kDepths[] = {kDepth<Parts>...};
  int found = 0;
  for (int i = 1; i < int{sizeof...(Parts)}; ++i) found = kDepths[i] > kDepths[found] ? i : found;
  return found;
}
template <class... Parts>
XL_FN constexpr int greatestDepth() {
  constexpr int kDepths[] = {kDepth<Parts>...};
  return kDepths[deepest<Parts...>()];
}
template <class Function, class Order, class... Parts>
constexpr int kDepth<Mapped<Function, Order, Parts...>> = greatestDepth<Parts...>() + 1;
template <class Engine, class T, u32 kOperands, int kBytes, class... Rest>
constexpr int kDepth<Chain<Engine, T, kOperands, kBytes, Rest...>> = kChainDepth;

template <int kWhich, class Part, class... Others>
XL_FN const auto& partAt(const Part& part, const Others&... others) {
  if constexpr (kWhich == 0) {
    return part;
  } else {
    return partAt<kWhich - 1>(others...);
  }
}

template <class Function, int... kIndex, class... A>
XL_FN auto chained(Function function, Indices<kIndex...> /*order*/, const A&... a) {
  constexpr int kDeep = deepest<A...>();
  using Before = decltype(extensionOf(partAt<kDeep>(a...)));
  using T = decltype(function(declared<typename Lifted<A>::Value>()...));
  using Last = Link<Function, Indices<kIndex...>, If<kIndex == kDeep, Previous, Lifted<A>>...>;
  constexpr int kBytes = Last::template kAt<sizeof...(A) + 1, Before::kUsed>;
  using Result = typename Before::template With<T, (Lifted<A>::kReads | ...), kBytes, Last>;
  return Result(Last{}, partAt<kDeep>(a...), function, a...);
}

/// The most steps of one expression. An expression holds a copy of each part for each use, so a value that is
/// used twice in every round doubles it with every round. NVRTC takes 9 s for a hash of 7 rounds (509 steps),
/// and the host's compiler 11 s for 11 rounds (8189 steps). Each further round takes about three times as
/// long.
constexpr int kMostSteps = XL_ON_GPU ? 1000 : 10000;

/// Takes the place of an expression with too many steps, and of every expression that uses one. The compiler
/// goes on after an error, and this keeps the rest of the body small.
template <class Engine, class T>
struct TooManySteps : Source<Engine> {
  static_assert(
      kNever<T>,
      "this value by element has too many steps (the most is 1000 for a GPU, and 10000 for the host), "
      "because each use of a value repeats all of its steps; write the steps in one map() of plain "
      "numbers, where a value is a local variable");
  using Value = T;
  static constexpr int kSteps = kMostSteps;
  XL_FN TooManySteps() : Source<Engine>(nullptr) {}
  XL_FN T operator()(int /*r*/, int /*s*/) const { return {}; }
};

/// Applies a function of plain numbers to values. The function may also be called for slots that lie outside
/// the tensor, and those results are dropped.
template <class Function, class... A>
XL_FN auto map(Function function, const A&... a) {
  using T = decltype(function(declared<typename Lifted<A>::Value>()...));
  static_assert(
      !kIsValue<T>,
      "map's function works on plain numbers; pass it a value as an argument, and not as a capture");
  using Engine = typename FirstEngine<Lifted<A>...>::Type;
  if constexpr ((1 + ... + Lifted<A>::kSteps) > kMostSteps) {
    return TooManySteps<Engine, T>();
  } else if constexpr (((kDepth<A> >= kChainDepth) || ...) && !(Lifted<A>::kHasGroups || ...)) {
    // Groups that are folded for each pass change their members, which a Chain's bytes cannot.
    return chained(function, IndicesFor<A...>{}, a...);
  } else if constexpr ((Lifted<A>::kByElement || ...)) {
    return Mapped<Function, IndicesFor<A...>, Lifted<A>...>{{{a}...}, function};
  } else if constexpr (kSame<Engine, void>) {
    return function(a...);
  } else {
    return perRow<Engine>([&](int r) { return function(Lifted<A>(a)(r)...); });
  }
}

}  // namespace xl::row
