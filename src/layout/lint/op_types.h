// Finds and reads the types in a statement of a dump.
#pragma once

#include <memory>
#include <set>
#include <unordered_map>

#include "layout/lint/statements.h"
#include "layout/text/triton.h"

namespace xorlane {

struct OpTypes {
  /// The types that have an encoding, in the order of the text. Types with the same text share one object.
  std::vector<std::shared_ptr<const TensorType>> withLayouts;
  /// Whether there is a tensor with no encoding, as in Triton's IR before it has layouts.
  bool hasPlainTensor = false;
  /// Whether there is a pointer, a tensor of pointers or a tensor descriptor.
  bool hasAddress = false;
  /// The bits of the element that the first pointer points to.
  std::optional<int> pointeeBits;
  /// Whether the text has operands and then ends before any type.
  bool areMissing = false;
};

class TypeReader {
 public:
  /// These two throw ArgumentError for text that they cannot read.
  OpTypes read(const Statement& statement);
  void define(const Statement& alias);

  void forgetAliases();
  /// Each different type that had a layout, as it was written.
  std::vector<std::pair<std::string, LinearLayout>> takeLayouts() { return std::move(layouts_); }

 private:
  void scan(Scanner scanner, OpTypes& types);
  /// Reads the tensor or memdesc that is next, and returns the length of its text.
  std::size_t add(Scanner scanner, OpTypes& types);

  Aliases encodings_;
  /// What each `!name = ...` stands for. It is empty if the definition could not be read.
  std::unordered_map<std::string_view, std::optional<OpTypes>> typeAliases_;
  /// The types read so far with the current aliases, by their text. A type with no encoding is null.
  std::unordered_map<std::string_view, std::shared_ptr<const TensorType>> known_;
  std::vector<std::pair<std::string, LinearLayout>> layouts_;
  std::set<std::pair<std::string_view, std::string>> listed_;
};

}  // namespace xorlane
