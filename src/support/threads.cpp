#include "support/threads.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "support/monitor.h"

namespace rankfold {
namespace {

// Below this many multiply-adds, moving the data to another core takes longer than the job.
constexpr double kMinParallelWork = 6e5;
// The cumulative multiply-adds of a call that amortize the cost of starting a thread.
constexpr double kThreadStartupWork = 6e6;
// Workers spin this long before blocking: consecutive jobs of a sweep are microseconds apart, and
// waking a blocked thread takes tens of microseconds.
constexpr std::chrono::microseconds kSpinDuration{300};

thread_local ThreadTeam::Workers* current_workers = nullptr;

}  // namespace

struct Job {
  const std::function<void(Index)>* task = nullptr;
  Index count = 0;
  std::atomic<Index> next{0};
  std::atomic<Index> finished{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;

  void run_guarded(const std::function<void()>& action) {
    try {
      if (!failed) action();
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }

  void run_tasks() {
    for (Index index = next++; index < count; index = next++) {
      run_guarded([&] {
        check_interrupt();
        (*task)(index);
      });
      ++finished;
    }
  }
};

class ThreadTeam::Workers {
 public:
  explicit Workers(Index max_worker_count) : max_worker_count_(max_worker_count) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    publish_job(nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  bool record_work(double work) { return (work_done_ += work) >= kThreadStartupWork; }

  void run_job(Index count, const std::function<void(Index)>& task) {
    const auto job = std::make_shared<Job>();
    job->task = &task;
    job->count = count;
    start_threads(count - 1);
    publish_job(job);
    current_workers = nullptr;
    job->run_tasks();
    while (job->finished < count) {
      job->run_guarded(check_interrupt);
      std::this_thread::yield();
    }
    current_workers = this;
    if (job->failure) std::rethrow_exception(std::exchange(job->failure, nullptr));
  }

 private:
  // If thread creation fails, the existing threads run all tasks.
  void start_threads(Index requested_count) {
    try {
      while (threads_.size() < std::min(max_worker_count_, requested_count)) {
        threads_.emplace_back(
            [this, last_generation = generation_.load()] { run_worker(last_generation); });
      }
    } catch (const std::system_error&) {
      max_worker_count_ = threads_.size();
    }
  }

  // A null `job` terminates the workers.
  void publish_job(const std::shared_ptr<Job>& job) {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      job_ = job;
    }
    ++generation_;
    const std::lock_guard<std::mutex> lock(sleep_mutex_);
    wake_.notify_all();
  }

  std::shared_ptr<Job> wait_for_job(Index& last_generation) {
    const auto spin_deadline = std::chrono::steady_clock::now() + kSpinDuration;
    while (generation_ == last_generation && std::chrono::steady_clock::now() < spin_deadline) {
      std::this_thread::yield();
    }
    if (generation_ == last_generation) {
      std::unique_lock<std::mutex> lock(sleep_mutex_);
      wake_.wait(lock, [&] { return generation_ != last_generation; });
    }
    last_generation = generation_;
    const std::lock_guard<std::mutex> lock(mutex_);
    return job_;
  }

  void run_worker(Index last_generation) {
    while (const std::shared_ptr<Job> job = wait_for_job(last_generation)) {
      const CancelScope scope(job->failed);
      job->run_tasks();
    }
  }

  Index max_worker_count_;
  double work_done_ = 0;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::mutex sleep_mutex_;
  std::condition_variable wake_;
  std::shared_ptr<Job> job_;
  std::atomic<Index> generation_{0};
};

ThreadTeam::ThreadTeam(Index thread_count)
    : workers_(thread_count > 1 ? std::make_unique<Workers>(thread_count - 1) : nullptr),
      previous_(std::exchange(current_workers, workers_.get())) {}

ThreadTeam::~ThreadTeam() { current_workers = previous_; }

void parallel_for(Index count, double work, const std::function<void(Index)>& task) {
  const bool is_expensive = work >= kMinParallelWork;
  if (current_workers != nullptr && count > 1 && is_expensive &&
      current_workers->record_work(work)) {
    current_workers->run_job(count, task);
    return;
  }
  for (Index index = 0; index < count; ++index) {
    if (is_expensive) check_interrupt();
    task(index);
  }
}

void parallel_ranges(Index total, Index size, double work,
                     const std::function<void(Index, Index)>& task) {
  parallel_for(divide_ceil(total, size), work,
               [&](Index range) { task(range * size, std::min(size, total - range * size)); });
}

}  // namespace rankfold
