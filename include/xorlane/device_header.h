// Device functions for your own kernels, generated for exactly the layout that your data is in.
// docs/device-functions.md has their signatures and the barrier contract.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "xorlane/layout.h"
#include "xorlane/masked_rows.h"
#include "xorlane/reduction.h"
#include "xorlane/target.h"

namespace xorlane {

struct BlockReduceOptions {
  /// False is a little quicker, and gives a row's result only to the thread for which the function returns
  /// true.
  bool inEveryThread = true;
};

struct BlockSoftmaxOptions {
  bool log = false;
  MaskedRows maskedRows = MaskedRows::nan;
};

struct BlockTopKOptions {
  bool largest = true;
  /// Unsorted results are quicker, and their order is still the same on every run.
  bool sorted = true;
  /// Each key comes with a value of this type, which is given back in place of its column.
  std::optional<DType> valueType;
  /// Ranks the keys by only these bits of the unsigned number that sorts as the key does. By default, all
  /// bits count.
  int beginBit = 0;
  std::optional<int> endBit;
};

struct ConvertOptions {
  /// Forces the conversion through shared memory with this layout, which maps offsets to the tensor. By
  /// default, the cheapest way is chosen.
  std::optional<LinearLayout> memory;
};

namespace detail {
struct HeaderFunction;
}

/// Each `add...` generates a function called `name`. All but addPosition, addLoad and addStore also generate
/// a type `<name>Scratch`. A layout maps "register", "lane" and "warp" onto "row" and "col", or onto "dim0"
/// and "dim1". If the layout has one warp, each warp of a block may call the function by itself. Generating a
/// header needs no GPU.
class DeviceHeader {
 public:
  explicit DeviceHeader(Target target) : target_(std::move(target)) {}

  /// The function returns the row and the column of a register.
  void addPosition(const std::string& name, const LinearLayout& layout);
  void addLoad(const std::string& name, const LinearLayout& layout, DType dtype);
  void addStore(const std::string& name, const LinearLayout& layout, DType dtype);

  /// Reductions, softmax and top-k work along each row. Integers of up to 32 bits accumulate in 32 bits.
  void addReduce(const std::string& name, const LinearLayout& layout, DType dtype, Reduction reduction,
                 const BlockReduceOptions& options = {});
  void addReduce(const std::string& name, const LinearLayout& layout, DType dtype,
                 const CustomReduction& reduction, const BlockReduceOptions& options = {});
  void addSoftmax(const std::string& name, const LinearLayout& layout, DType dtype,
                  const BlockSoftmaxOptions& options = {});
  /// The function takes any k up to `mostK`, which sizes its scratch.
  void addTopK(const std::string& name, const LinearLayout& layout, DType dtype, int mostK,
               const BlockTopKOptions& options = {});

  /// The two layouts may have any output dims, as long as both have the same ones.
  void addConvert(const std::string& name, const LinearLayout& from, const LinearLayout& to, DType dtype,
                  const ConvertOptions& options = {});

  /// The header's text, which includes no other file and compiles under nvcc, NVRTC, HIPRTC and the host back
  /// end.
  std::string source() const;

 private:
  void add(const detail::HeaderFunction& function);

  Target target_;
  std::set<std::string> names_;
  std::set<std::string> needs_;
  std::string functions_;
};

}  // namespace xorlane
