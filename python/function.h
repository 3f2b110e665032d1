// The native half of a public function. xorlane/_function.py describes each function, and writes the error
// messages for its arguments. A parameter's "slot" is its index among the function's parameters.
#pragma once

#include <map>

#include "bound_call.h"

namespace xorlane::python {

/// How a call treats a parameter. A `fixed` parameter is compiled in, and so only chooses the Variant.
enum class Role : std::uint8_t { array, number, arrayOrNumber, fixed, axis, axes, k, out, schedule };

struct Parameter {
  nb::str name;
  Role role;
  /// Null if the parameter is required.
  nb::object defaultValue;
};

inline constexpr std::size_t kMostParameters = 64;
template <class T>
using BySlot = std::array<T, kMostParameters>;

/// Caches Variants by the addresses of the Python objects that they depend on, which is faster than hashing
/// those objects.
class VariantMemo {
 public:
  using Key = InlineVector<PyObject*, kMostParameters + kMaxOperands + 1>;

  nb::handle find(const Key& key) const {
    const auto found = entries_.find(bytesOf(key));
    return found == entries_.end() ? nullptr : found->second.variant.ptr();
  }

  void add(const Key& key, nb::object variant) {
    if (entries_.size() == kMostEntries) std::exchange(entries_, {});
    std::vector<nb::object> kept;
    for (const nb::handle item : key) kept.push_back(nb::borrow(item));
    entries_.emplace(bytesOf(key), Entry{std::move(variant), std::move(kept)});
  }

 private:
  static constexpr std::size_t kMostEntries = 256;
  struct Entry {
    nb::object variant;
    std::vector<nb::object> kept;  ///< Keeps the key's objects alive, so that their addresses are not reused.
  };
  static std::string_view bytesOf(const Key& key) {
    return {reinterpret_cast<const char*>(key.data()), key.size() * sizeof(PyObject*)};
  }

  std::map<std::string, Entry, std::less<>> entries_;
};

/// The native half of a Python Function.
struct Function {
  explicit Function(nb::handle python);

  /// Fills `values` with one argument for each slot. Returns false if the arguments do not fit the signature.
  bool bind(const nb::tuple& arguments, const nb::dict& options, std::size_t mostPositional,
            BySlot<nb::handle>& values) const;
  /// A direct call comes from inside a framework's dispatcher, so it is never handed back to the framework.
  /// It may give every argument by position.
  nb::object call(const nb::tuple& arguments, const nb::dict& options, bool isDirect) const;

  nb::handle self;  ///< The Python Function, which owns this object.
  std::string name;
  std::vector<Parameter> parameters;
  /// The slot of each keyword, and of each alias such as `dim`.
  nb::dict slots;
  std::size_t positional;
  int lead;
  int seed;             ///< The slot that gets a random number if it is None, or -1.
  std::uint64_t seeds;  ///< A bit for each slot that takes a seed.
  std::size_t results;
  /// The type of the tuple of results, or None for a single one.
  nb::object resultType;
  mutable VariantMemo variants;
  nb::object currentObserver;
  std::size_t mostArrays;
};

}  // namespace xorlane::python
