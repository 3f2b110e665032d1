// Defines the KL divergence between two rows of logits as an operation, runs it, and checks it against f64.
#include <xorlane/xorlane.h>

#include <cmath>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>

namespace {

using namespace xorlane;

constexpr std::int64_t kRows = 4;
constexpr std::int64_t kVocabulary = 50257;

Operation defineDivergence(const std::string& path) {
  std::ostringstream code;
  if (!(code << std::ifstream(path).rdbuf())) throw std::runtime_error("cannot read " + path);
  return Operation({.name = "klDivergence",
                    .operands = {{.name = "student"},
                                 {.name = "teacher"},
                                 {.name = "divergence", .per = Per::row, .written = true}},
                    .code = code.str(),
                    .fileName = "kl_divergence.cuh"});
}

Context gpuOrHost() {
  try {
    return Context();
  } catch (const UnavailableError&) {
    return Context::host();
  }
}

double exactDivergence(const float* student, const float* teacher) {
  double teacherSum = 0;
  double studentSum = 0;
  double gaps = 0;
  for (std::int64_t i = 0; i < kVocabulary; ++i) {
    const double power = std::exp(double{teacher[i]});
    teacherSum += power;
    studentSum += std::exp(double{student[i]});
    gaps += power * (double{teacher[i]} - student[i]);
  }
  return gaps / teacherSum - std::log(teacherSum / studentSum);
}

bool run(const Operation& klDivergence) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same logits on every run.
  std::normal_distribution<float> noise;
  std::vector<float> teacher(kRows * kVocabulary);
  std::vector<float> student(teacher.size());
  for (std::size_t i = 0; i < teacher.size(); ++i) {
    const std::size_t row = i / kVocabulary;  // Each row's student strays further.
    teacher[i] = 3 * noise(random);
    student[i] = teacher[i] + static_cast<float>(row) * noise(random);
  }

  const Context device = gpuOrHost();
  const DeviceBuffer teacherLogits(device, DType::f32, {kRows, kVocabulary});
  const DeviceBuffer studentLogits(device, DType::f32, {kRows, kVocabulary});
  const DeviceBuffer divergence(device, DType::f32, {kRows});
  teacherLogits.upload(teacher.data());
  studentLogits.upload(student.data());
  klDivergence(device, {{"student", studentLogits}, {"teacher", teacherLogits}, {"divergence", divergence}});

  std::vector<float> got(kRows);
  divergence.download(got.data());
  bool isRight = true;
  for (std::int64_t row = 0; row < kRows; ++row) {
    const double exact = exactDivergence(&student[row * kVocabulary], &teacher[row * kVocabulary]);
    std::cout << "row " << row << ": " << got[row] << ", and " << exact << " in f64\n";
    isRight &= std::abs(got[row] - exact) <= 1e-5 * (1 + exact);
  }
  return isRight;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    return run(defineDivergence(count > 1 ? arguments[1] : "kl_divergence.cuh")) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
