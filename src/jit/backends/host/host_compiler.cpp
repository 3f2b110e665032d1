// Compiles a kernel's source for the CPU, as a shared library.
#include <fmt/ranges.h>

#include <sstream>

#include "jit/backends/backend.h"
#include "jit/backends/host/sanitizers.h"
#include "jit/system.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

class HostCompiler : public Compiler {
 public:
  HostCompiler() {
#if XORLANE_HAS_ASAN
    flags_.insert(flags_.end(), {"-fsanitize=address,undefined", "-fno-sanitize-recover=all"});
// Kernels need only libgcc and libm, and linking the other libraries takes time.
#else
    flags_.emplace_back("-nodefaultlibs");
#endif
    std::istringstream extra(environment("XORLANE_HOST_FLAGS").value_or(""));
    for (std::string flag; extra >> flag;) flags_.push_back(flag);
    version_ = run({executable_, "-dumpfullversion", "-dumpversion"}).output;
    if (version_.empty()) refuse();
    version_ += run({executable_, "-dumpmachine"}).output;
  }

  std::string identity(bool /*isCustom*/) const override {
    return fmt::format("C++ compiler {} {}", version_, fmt::join(flags_, " "));
  }

  std::string compile(const Program& program) const override {
    const TemporaryFolder folder;
    const std::filesystem::path input = folder.path() / "kernel.cpp";
    const std::filesystem::path output = folder.path() / "kernel.so";
    writeTemporaryFile(input, program.source);
    std::vector<std::string> command{executable_, input, "-o", output};
    command.insert(command.end(), flags_.begin(), flags_.end());
    const ProcessResult result = run(command);
    std::string binary = readFile(output);
    if (result.output.find("No space left on device") != std::string::npos)
      fail<UnavailableError>("the disk is full at {}; set TMPDIR to a folder with room",
                             folder.path().string());
    // A program that ignores SIGCHLD never learns the compiler's exit status, so a missing binary counts as
    // failure too.
    if (!result.succeeded || binary.empty()) throw CompileError(executable_, result.output, program.source);
    return binary;
  }

 private:
  ProcessResult run(const std::vector<std::string>& command) const {
    std::optional<ProcessResult> result = runProcess(command);
    if (!result) refuse();
    return std::move(*result);
  }

  [[noreturn]] void refuse() const {
    fail<UnavailableError>(
        "The host back end could not run \"{}\". Install g++ 12 or later, or name a C++ compiler in "
        "XORLANE_HOST_CXX.",
        executable_);
  }

  std::string executable_ = environment("XORLANE_HOST_CXX").value_or("c++");
  std::vector<std::string> flags_{"-std=c++17",
                                  "-O1",
                                  "-shared",
                                  "-fPIC",
                                  "-fvisibility=hidden",
                                  "-fno-exceptions",
                                  "-ffp-contract=off",
                                  "-fno-strict-aliasing",
                                  "-fsanitize=integer-divide-by-zero",  // See platform_host.cuh.
                                  "-w",
                                  "-lm",
                                  "-lgcc"};
  std::string version_;
};

}  // namespace

std::unique_ptr<Compiler> makeHostCompiler() { return std::make_unique<HostCompiler>(); }

}  // namespace xorlane
