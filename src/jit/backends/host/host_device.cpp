#include <cstring>
#include <new>

#include "jit/backends/backend.h"
#include "jit/backends/host/emulator.h"
#include "jit/system.h"

namespace xorlane {
namespace {

constexpr std::align_val_t kAlignment{256};  // A GPU's allocations have this alignment.

SharedLibrary loadKernels(const std::string& binary) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.path() / "kernel.so";
  writeTemporaryFile(file, binary);
  return {{file}, "A kernel could not be loaded. TMPDIR must allow execution."};
}

class HostModule : public Module {
 public:
  HostModule(const std::string& binary, std::vector<Kernel> kernels, int warpSize)
      : library_(loadKernels(binary)), kernels_(std::move(kernels)), warpSize_(warpSize) {
    *static_cast<xl::HostHooks*>(library_.symbol("xorlaneHooks")) = emulatorHooks();
    for (const Kernel& kernel : kernels_)
      entries_.push_back(library_.function<void(void**)>(kernel.name + "_entry"));
  }
  HostModule(const HostModule&) = delete;
  HostModule& operator=(const HostModule&) = delete;
  ~HostModule() override { library_.unload(); }

  void launch(std::size_t kernel, unsigned blocks, void** parameters, Stream /*stream*/) const override {
    emulate(kernels_[kernel], warpSize_, blocks,
            [parameters, entry = entries_[kernel]] { entry(parameters); });
  }

 private:
  SharedLibrary library_;
  std::vector<Kernel> kernels_;
  std::vector<void (*)(void**)> entries_;
  int warpSize_;
};

class HostDevice : public Device {
 public:
  explicit HostDevice(Target target) : target_(std::move(target)) {}

  bool isHost() const override { return true; }
  std::string name() const override { return "the host back end as " + target_.name; }
  const Target& target() const override { return target_; }
  std::unique_ptr<Module> load(const std::string& binary, const std::vector<Kernel>& kernels) const override {
    return std::make_unique<HostModule>(binary, kernels, target_.warpSize);
  }
  xl::TensorMap tensorMapOf(const xl::TensorGeometry& tensor) const override {
    xl::TensorMap map{};
    std::memcpy(map.bytes, &tensor, sizeof(tensor));
    return map;
  }

  std::optional<std::string> whyUnusable(const void* /*address*/) const override { return std::nullopt; }
  void* allocate(std::size_t bytes) const override { return operator new(bytes, kAlignment); }
  void release(void* memory) const noexcept override { operator delete(memory, kAlignment); }
  void* borrow(std::size_t bytes, Stream /*stream*/) const override {
    return std::memset(allocate(bytes), 0xff, bytes);
  }
  void giveBack(void* memory, Stream /*stream*/) const override { release(memory); }
  void copy(void* to, const void* from, std::size_t bytes) const override { std::memcpy(to, from, bytes); }
  void synchronize(Stream /*stream*/) const override {}
  Replay record(const std::function<void(Stream)>& enqueue) const override {
    return [&enqueue](int times) {
      for (int i = 0; i < times; ++i) enqueue(nullptr);
    };
  }

 private:
  Target target_;
};

}  // namespace

std::unique_ptr<Device> makeHostDevice(const Target& target) { return std::make_unique<HostDevice>(target); }

}  // namespace xorlane
