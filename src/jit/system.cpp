#include "jit/system.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <random>
#include <sstream>
#include <thread>

#include "jit/fork.h"
#include "layout/fail.h"

namespace xorlane {
namespace {

[[noreturn]] void refuseTemporary(const std::string& path) {
  const int error = errno;
  fail<UnavailableError>(
      "cannot write {}: {}; set TMPDIR to a writable folder with room", path,
      error == ENOSPC || error == EDQUOT ? "the disk is full" : std::generic_category().message(error));
}

void* openLibrary(const std::string& name, int flags) {
  const auto held = blockForks();
  return dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | flags);
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string readFile(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(bytes).str();
}

bool writeFile(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  return file.good();
}

std::string readGivenFile(const std::filesystem::path& path, std::size_t limit) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string bytes;
  std::array<char, 1 << 14> block{};
  while (file && bytes.size() < limit && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0)
    bytes.append(block.data(),
                 std::fread(block.data(), 1, std::min(block.size(), limit - bytes.size()), file.get()));
  if (!file || std::ferror(file.get()) != 0)
    fail("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  return bytes;
}

void replaceGivenFile(const std::filesystem::path& path, std::string_view bytes) {
  namespace fs = std::filesystem;
  std::error_code error;
  // Writing to a symbolic link's target keeps the link.
  const fs::path real = fs::weakly_canonical(path, error);
  if (error || real.empty() || (fs::exists(real, error) && !fs::is_regular_file(real, error)))
    fail("cannot write \"{}\": {}", path.string(), error ? error.message() : "it is no plain file");
  const fs::path temporary = fmt::format("{}.{:08x}.draft", real.string(), std::random_device()());
  if (writeFile(temporary, bytes)) {
    if (const fs::file_status old = fs::status(real, error); fs::exists(old))
      fs::permissions(temporary, old.permissions(), error);
    if (std::rename(temporary.c_str(), real.c_str()) == 0) return;
  }
  const std::string cause = std::generic_category().message(errno);
  fs::remove(temporary, error);
  fail("cannot write {}: {}", path.string(), cause);
}

void writeTemporaryFile(const std::filesystem::path& path, std::string_view bytes) {
  if (!writeFile(path, bytes)) refuseTemporary(path.string());
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = environment("TMPDIR").value_or("/tmp") + "/xorlane-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) refuseTemporary(pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void inParallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<std::size_t> next = 0;
  const auto takeTurns = [&] {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        work(i);
      } catch (...) {
        errors[i] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    while (helpers.size() + 1 < std::min<std::size_t>(count, std::thread::hardware_concurrency()))
      helpers.emplace_back(takeTurns);
    takeTurns();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

std::optional<ProcessResult> runProcess(const std::vector<std::string>& command) {
  // The output goes to a file in memory, so that a message about a full disk is not lost to that disk.
  const std::unique_ptr<FILE, int (*)(FILE*)> log(fdopen(memfd_create("output", MFD_CLOEXEC), "r"), fclose);
  if (log == nullptr)
    fail<UnavailableError>("cannot run {}: {}", command[0], std::generic_category().message(errno));
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(log.get()), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  // A compiler waits for its own children, which it cannot if it inherits an ignored SIGCHLD.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t restored;
  sigemptyset(&restored);
  sigaddset(&restored, SIGCHLD);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return std::nullopt;

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  std::string output(lseek(fileno(log.get()), 0, SEEK_END), '\0');
  output.resize(std::max<ssize_t>(pread(fileno(log.get()), output.data(), output.size(), 0), 0));
  return ProcessResult{status == 0, output};
}

std::vector<std::string> libraryNames(const char* variable, std::vector<std::string> usual) {
  const std::optional<std::string> path = environment(variable);
  return path ? std::vector{*path} : std::move(usual);
}

SharedLibrary::SharedLibrary(const std::vector<std::string>& names, std::string_view remedy) {
  for (const std::string& name : names) {
    handle_ = openLibrary(name, RTLD_NOLOAD);
    if (handle_ != nullptr) return;
  }
  std::string errors;
  for (const std::string& name : names) {
    handle_ = openLibrary(name, 0);
    if (handle_ != nullptr) return;
    errors += fmt::format("\n  {}", dlerror());
  }
  fail<UnavailableError>("{}{}", remedy, errors);
}

std::optional<SharedLibrary> SharedLibrary::tryToLoad(const std::string& name) {
  void* handle = openLibrary(name, 0);
  return handle != nullptr ? std::optional(SharedLibrary(handle)) : std::nullopt;
}

void* SharedLibrary::symbol(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (address == nullptr) fail<UnavailableError>("{}; a newer release of that library is needed", dlerror());
  return address;
}

std::filesystem::path SharedLibrary::fileOf(const std::string& name) const {
  Dl_info info{};
  dladdr(symbol(name), &info);
  return std::filesystem::weakly_canonical(info.dli_fname);
}

void SharedLibrary::unload() const { dlclose(handle_); }

}  // namespace xorlane
