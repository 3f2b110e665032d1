// Triton's encodings, as MLIR and Gluon spell them, and the types that hold them.
#pragma once

#include <functional>
#include <map>

#include "layout/text/scanner.h"
#include "xorlane/layout_text.h"

namespace xorlane {

/// An encoding. It becomes a layout once the tensor's shape is known.
struct Attribute {
  std::function<LinearLayout(const Shape&)> onto;
  int rank = 0;
  /// Set for an encoding that lists its bases, and so needs no shape.
  std::optional<LinearLayout> own;
  /// Set for an encoding that can be a dot operand's parent.
  std::optional<Encoding> encoding;
  /// After every `first` elements come `second` unused ones.
  std::vector<std::pair<Word, Word>> padding;
  std::optional<int> elementBits;
  int depth = 0;  ///< How deeply its parents nest.

  ReadLayout read(const Shape& shape) const;
};

/// What each `#name = ...` so far has defined, or why that could not be read.
class Aliases {
 public:
  /// Reads a definition if one is next, and returns the name that it defines. A location, a memory space or
  /// an encoding with no layout yet is only noted, and is refused if a type uses it.
  std::optional<std::string> define(Scanner& scanner);
  void spoil(const std::string& name, const std::string& reason) { known_.insert_or_assign(name, reason); }
  const Attribute& find(const std::string& name, Scanner at) const;

 private:
  std::map<std::string, std::variant<Attribute, std::string>> known_;
};

/// Whether `name` is one of Gluon's placeholders, which a later pass replaces with a real encoding.
inline bool hasNoLayoutYet(std::string_view name) {
  return name == "gluon.auto_encoding" || name == "gluon.coalesced_encoding" || name == "AutoLayout" ||
         name == "CoalescedLayout";
}
inline constexpr std::string_view kNoLayoutYet =
    "has no layout yet; Gluon chooses one in a later pass, so take it from the final .ttgir";

/// Whether an attribute, an alias or one of Gluon's constructors is next.
bool seesAttribute(Scanner scanner);
Attribute readAttribute(Scanner& scanner, const Aliases& aliases, int depth = 0);

/// The bits of a type such as f16, f8E4M3FN or i1. A pointer has 64, whatever it points to.
int readElementBits(Scanner& scanner);
/// 16 if `!tt.ptr<f16>` is next. Empty if no pointer is, or if it points to a whole tensor.
std::optional<int> pointeeBitsOf(Scanner scanner);

struct TensorType {
  /// The shape leaves out any leading dims that count the stages of a pipelined buffer.
  Shape shape;
  ReadLayout read;
};
bool seesType(const Scanner& scanner);
/// `tensor<...>`, `!ttg.memdesc<...>`, or the `<...>` that an op may print for that. Empty if it has no
/// encoding.
std::optional<TensorType> readType(Scanner& scanner, const Aliases& aliases);

}  // namespace xorlane
