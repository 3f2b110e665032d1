#include "jit/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "layout/fail.h"

namespace xorlane {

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

TemporaryFolder::TemporaryFolder() {
  std::string pattern = environment("TMPDIR").value_or("/tmp") + "/xorlane-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    fail<UnavailableError>("cannot create {}: {}; set TMPDIR to a writable folder", pattern,
                           std::generic_category().message(errno));
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::optional<ProcessResult> runProcess(const std::vector<std::string>& command) {
  const TemporaryFolder folder;
  const std::filesystem::path log = folder.path() / "output";
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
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
  return ProcessResult{status == 0, readFile(log)};
}

std::vector<std::string> libraryNames(const char* variable, std::vector<std::string> usual) {
  const std::optional<std::string> path = environment(variable);
  return path ? std::vector{*path} : std::move(usual);
}

SharedLibrary::SharedLibrary(const std::vector<std::string>& names, std::string_view remedy) {
  std::string errors;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    errors += fmt::format("\n  {}", dlerror());
  }
  fail<UnavailableError>("{}{}", remedy, errors);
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
