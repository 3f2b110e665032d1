// Both compilers are told to fuse multiply-adds only where the source says so. A compiler's own choice could
// differ between two kernels that must give the same bits.
#include "jit/backends/runtime_compiler.h"

#include <fmt/ranges.h>

#include "jit/fork.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

/// A mistake in a body compiles to a marked trap (XL_MISTAKE in platform_cuda.cuh). If the mark of the body's
/// end is missing from the PTX, every run would reach the trap, so it is reported as a compile error.
void refuseCertainMistake(std::string_view ptx, const std::string& source) {
  const std::size_t at = ptx.find("mistake: ");
  if (at != std::string_view::npos && ptx.find("// the body ends") == std::string_view::npos)
    throw CompileError("NVRTC", std::string(ptx.substr(at, ptx.find('\n', at) - at)), source);
}

class RuntimeCompiler : public Compiler {
  using Handle = struct OpaqueProgram*;

 public:
  RuntimeCompiler(SharedLibrary library, Dialect dialect) : library_(library), dialect_(std::move(dialect)) {}

  std::string identity(bool isCustom) const override {
    return fmt::format("{}\n{}", release_, fmt::join(optionsFor(isCustom), " "));
  }

  std::string compile(const Program& program) const override {
    std::vector<const char*> options = optionsFor(program.isCustom);
    if (program.usesWgmma) options.front() = dialect_.wgmmaOption.c_str();
    return build(program.source, options, [&](Handle built) {
      if (dialect_.hasPtx && !program.isCustom) refuseCertainMistake(fetch(built, "PTX"), program.source);
      return fetch(built, dialect_.binaryName);
    });
  }

 private:
  /// Finds the compiler's full release, for the cache's key. The version functions omit patch releases, and
  /// HIPRTC's never changes. NVRTC writes its full release into the PTX, whatever its file is called. HIPRTC
  /// has it in its file's name.
  std::string findRelease() const {
    if (!dialect_.hasPtx) {
      const std::filesystem::path file = library_.fileOf(dialect_.prefix + "CompileProgram");
      return fmt::format("{}, of {} bytes", file.filename().string(), std::filesystem::file_size(file));
    }
    const std::string ptx = build("", optionsFor(false), [&](Handle built) { return fetch(built, "PTX"); });
    const std::size_t at = std::min(ptx.find("release "), ptx.size());
    return fmt::format("{} {}", dialect_.name, ptx.substr(at, ptx.find('\n', at) - at));
  }

  std::vector<const char*> optionsFor(bool isCustom) const {
    std::vector<const char*> options;
    for (const auto* list :
         {isCustom ? &dialect_.customOptions : &dialect_.generatedOptions, &dialect_.options}) {
      for (const std::string& option : *list) options.push_back(option.c_str());
    }
    return options;
  }

  std::string build(const std::string& source, const std::vector<const char*>& options,
                    const std::function<std::string(Handle)>& take) const {
    const auto held = blockForks();
    Handle program = nullptr;
    check(call("CreateProgram", &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr), "CreateProgram");
    const auto destroy = [this](Handle* handle) { call("DestroyProgram", handle); };
    const std::unique_ptr<Handle, decltype(destroy)> owner(&program, destroy);

    if (const int status = call("CompileProgram", program, static_cast<int>(options.size()), options.data());
        status != 0) {
      std::string log = fetch(program, "ProgramLog");
      std::erase(log, '\0');
      throw CompileError(
          dialect_.name,
          log.empty() ? fmt::format("error {}, with no log; is TMPDIR writable, or its disk full?", status)
                      : log,
          source);
    }
    return take(program);
  }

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
  std::string release_ = findRelease();
};

}  // namespace

std::unique_ptr<Compiler> makeRuntimeCompiler(const SharedLibrary& library, Dialect dialect) {
  return std::make_unique<RuntimeCompiler>(library, std::move(dialect));
}

std::vector<std::string> filesBeside(const std::filesystem::path& library, std::string_view prefix) {
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(library.parent_path())) {
    if (entry.path().filename().string().starts_with(prefix)) files.push_back(entry.path());
  }
  return files;
}

}  // namespace xorlane
