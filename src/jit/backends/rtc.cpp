// NVRTC and HIPRTC. The second copies the first's interface, so one class drives both.
#include <fmt/ranges.h>

#include "jit/backends/backend.h"
#include "jit/system.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

struct Dialect {
  std::string name;
  std::string prefix;
  std::string binaryName;
  std::vector<std::string> options;
  /// Only for generated kernels: a CustomKernel may need what these take away.
  std::vector<const char*> leanOptions;
  bool hasPtx = false;
};

/// See XL_MISTAKE in platform_cuda.cuh.
void refuseSureMistake(std::string_view ptx, const std::string& source) {
  const std::size_t at = ptx.find("mistake: ");
  if (at != std::string_view::npos && ptx.find("// the body ends") == std::string_view::npos)
    throw CompileError("NVRTC", std::string(ptx.substr(at, ptx.find('\n', at) - at)), source);
}

class RuntimeCompiler : public Compiler {
  using Handle = struct OpaqueProgram*;

 public:
  RuntimeCompiler(SharedLibrary library, Dialect dialect) : library_(library), dialect_(std::move(dialect)) {}

  /// The version that these libraries report misses patch releases, and HIPRTC's never changes. The file's
  /// name has the whole one, and unlike its path survives a move.
  std::string identity() const override {
    const std::filesystem::path file = library_.fileOf(dialect_.prefix + "CompileProgram");
    return fmt::format("{}\n{} {}", file.filename().string(), std::filesystem::file_size(file),
                       fmt::join(dialect_.options, " "));
  }

  std::string compile(const Program& given) const override {
    const std::string& source = given.source;
    Handle program = nullptr;
    check(call("CreateProgram", &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr), "CreateProgram");
    const auto destroy = [this](Handle* handle) { call("DestroyProgram", handle); };
    const std::unique_ptr<Handle, decltype(destroy)> owner(&program, destroy);

    std::vector<const char*> options = given.isCustom ? std::vector<const char*>() : dialect_.leanOptions;
    for (const std::string& option : dialect_.options) options.push_back(option.c_str());
    if (const int status = call("CompileProgram", program, static_cast<int>(options.size()), options.data());
        status != 0) {
      std::string log = fetch(program, "ProgramLog");
      std::erase(log, '\0');
      throw CompileError(
          dialect_.name,
          log.empty() ? fmt::format("error {}, with no log; is TMPDIR writable?", status) : log, source);
    }
    if (dialect_.hasPtx && !given.isCustom) refuseSureMistake(fetch(program, "PTX"), source);
    return fetch(program, dialect_.binaryName);
  }

 private:
  template <class... Arguments>
  int call(const std::string& function, Arguments... arguments) const {
    return library_.function<int(Arguments...)>(dialect_.prefix + function)(arguments...);
  }

  void check(int status, std::string_view function) const {
    if (status != 0) fail<DriverError>("{}{} failed with error {}", dialect_.prefix, function, status);
  }

  std::string fetch(Handle program, const std::string& what) const {
    std::size_t size = 0;
    check(call("Get" + what + "Size", program, &size), "Get" + what + "Size");
    std::string bytes(size, '\0');
    if (size > 0) check(call("Get" + what, program, bytes.data()), "Get" + what);
    return bytes;
  }

  SharedLibrary library_;
  Dialect dialect_;
};

/// The files beside a library whose names start with `prefix`.
std::vector<std::string> filesBeside(const std::filesystem::path& library, std::string_view prefix) {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(library.parent_path())) {
    if (entry.path().filename().string().starts_with(prefix)) files.push_back(entry.path());
  }
  return files;
}

/// HIPRTC ends the process on a name that it does not know, so ask the library that it compiles with.
void checkAmdTarget(const SharedLibrary& hiprtc, const std::string& name) {
  const SharedLibrary comgr(filesBeside(hiprtc.fileOf("hiprtcVersion"), "libamd_comgr.so"),
                            "HIPRTC needs libamd_comgr.so beside it. Install ROCm's comgr.");
  std::size_t count = 0;
  comgr.function<int(std::size_t*)>("amd_comgr_get_isa_count")(&count);
  for (std::size_t i = 0; i < count; ++i) {
    const char* isa = "";
    comgr.function<int(std::size_t, const char**)>("amd_comgr_get_isa_name")(i, &isa);
    if (std::string_view(isa).ends_with("--" + name)) return;
  }
  fail<UnavailableError>(
      "This HIPRTC does not know the target \"{}\". Check the name, or install a newer ROCm.", name);
}

}  // namespace

// Multiply-adds are fused only where the source says so: a compiler's own choice could differ between two
// kernels that must give the same bits.

std::unique_ptr<Compiler> makeNvrtc(const Target& target) {
  const SharedLibrary library(
      libraryNames("XORLANE_NVRTC",
                   {"libnvrtc.so.13", "libnvrtc.so.12",
                    environment("CUDA_HOME").value_or("/usr/local/cuda") + "/lib64/libnvrtc.so"}),
      "NVRTC was not found. Install the CUDA toolkit or `pip install nvidia-cuda-nvrtc`, and set "
      "XORLANE_NVRTC to the path of libnvrtc.so if the loader does not see it.");
  // NVRTC opens its builtins by name, which finds them beside it only if they are loaded already.
  for (const std::string& file : filesBeside(library.fileOf("nvrtcVersion"), "libnvrtc-builtins.so.")) {
    const SharedLibrary builtins({file}, "NVRTC's builtins cannot be loaded.");
  }
  Dialect dialect{
      "NVRTC",
      "nvrtc",
      "CUBIN",
      {"-arch=" + target.name, "-std=c++17", "--fmad=false", "--device-int128", "-default-device"}};
  dialect.hasPtx = true;
  // From 12.9 it starts the driver for a cache of its own, after which a forked process could not use the
  // GPU.
  std::pair<int, int> version;
  library.function<int(int*, int*)>("nvrtcVersion")(&version.first, &version.second);
  if (version >= std::pair(12, 9)) dialect.options.emplace_back("--no-cache");
  // Saves time by leaving out declarations. The binary is the same.
  if (version >= std::pair(12, 4)) dialect.leanOptions = {"--minimal"};
  return std::make_unique<RuntimeCompiler>(library, std::move(dialect));
}

std::unique_ptr<Compiler> makeHiprtc(const Target& target) {
  const SharedLibrary library(
      libraryNames("XORLANE_HIPRTC", {"libhiprtc.so.7", "libhiprtc.so.6", "/opt/rocm/lib/libhiprtc.so"}),
      "HIPRTC was not found. Install ROCm 6.2 or later, and set XORLANE_HIPRTC to the path of libhiprtc.so "
      "if the loader does not see it.");
  checkAmdTarget(library, target.name);
  // A call that is left in a kernel would put its arrays in memory.
  return std::make_unique<RuntimeCompiler>(
      library,
      Dialect{"HIPRTC",
              "hiprtc",
              "Code",
              {"--offload-arch=" + target.name, "-std=c++17", "-O3", "-ffp-contract=off", "-fuse-cuid=none"},
              {"-mllvm", "-amdgpu-early-inline-all=true", "-mllvm", "-amdgpu-function-calls=false"}});
}

}  // namespace xorlane
