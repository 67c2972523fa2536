// Makes system calls whose arguments and results are known, for the tests of `trace`.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// A copy of the text on a page that this process has not touched.
static const char* untouched(const char* text) {
  const int fd = memfd_create("untouched", 0);
  if (write(fd, text, strlen(text) + 1) < 0) exit(1);
  const char* page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
  close(fd);
  return page;
}

static void use_files(void) {
  mkdir("folder", 0750);
  const int folder = open("folder", O_RDONLY | O_DIRECTORY);
  dup2(openat(folder, "made", O_WRONLY | O_CREAT | O_CLOEXEC, 0640), 20);
  if (write(20, "abc", 3) != 3) exit(1);
  close(20);
  if (write(20, "abcd", 4) != -1) exit(1);
  syscall(SYS_renameat2, folder, "made", AT_FDCWD, untouched("moved"), 0);
  open("odd\n\"name\"\033", O_RDONLY);
  open(untouched("/missing/untouched"), O_RDONLY);
  open((const char*)8, O_RDONLY);
}

static void use_sockets(void) {
  const struct sockaddr_un place = {AF_UNIX, "meeting"};
  const int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), client = socket(AF_UNIX, SOCK_STREAM, 0);
  if (bind(server, &place, sizeof place) || listen(server, 1) || connect(client, &place, sizeof place)) exit(1);
  struct sockaddr_un found;
  socklen_t length = sizeof found;
  getpeername(client, &found, &length);
  unlink(place.sun_path);
  // Without a socket, these go nowhere.
  const struct sockaddr_in four = {AF_INET, htons(8080), {htonl(INADDR_LOOPBACK)}};
  const struct sockaddr_in6 six = {AF_INET6, htons(443), 0, IN6ADDR_LOOPBACK_INIT};
  connect(-1, &four, sizeof four);
  connect(-1, &six, sizeof six);
}

static void use_processes(void) {
  int ends[2];
  if (pipe(ends)) exit(1);
  dup2(ends[1], 21);
  dup3(ends[1], 22, O_CLOEXEC);
  if (fork() == 0) execl(untouched("/proc/self/exe"), "known_calls", "child", NULL);
  wait(NULL);
  signal(SIGUSR1, SIG_IGN);
  kill(getpid(), SIGUSR1);
  nanosleep(&(struct timespec){0, 30000000}, NULL);
}

__attribute__((noinline)) static int innermost(void) { return open("/missing/deep", O_RDONLY) + 1; }
__attribute__((noinline)) static int middle(void) { return innermost() + 1; }

static void* open_many(void* name) {
  for (int i = 0; i < 2000; ++i) open(name, O_RDONLY);
  return NULL;
}

static void refuse_bpf(void) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code})) exit(1);
}

int main(int count, char** words) {
  const char* mode = count > 1 ? words[1] : "";
  if (!strcmp(mode, "child")) {
    open("/missing/child", O_RDONLY);
    fsync(21);
    fsync(22);
  } else if (!strcmp(mode, "deep")) {
    return middle() - 1;
  } else if (!strcmp(mode, "threads")) {
    char* names[] = {"/missing/a", "/missing/b", "/missing/c", "/missing/d"};
    pthread_t threads[4];
    for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, open_many, names[i]);
    for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
  } else if (!strcmp(mode, "until-stopped")) {
    dup2(open("held", O_RDWR | O_CREAT, 0600), 23);
    close(open("ready", O_WRONLY | O_CREAT, 0600));
    for (int i = 0; i < 20000 && open("stop", O_RDONLY) < 0; ++i) {
      lseek(23, 7, SEEK_SET);
      usleep(10000);
    }
  } else if (!strcmp(mode, "flood")) {
    kill(getppid(), SIGSTOP);  // The tracer, which then cannot empty its buffers.
    for (int i = 0; i < 50000; ++i) syscall(SYS_getuid);
    kill(getppid(), SIGCONT);
  } else if (!strcmp(mode, "without-bpf")) {
    refuse_bpf();
    return execvp(words[2], words + 2);
  } else {
    use_files();
    use_sockets();
    use_processes();
    return 3;
  }
}
