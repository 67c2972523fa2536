#include "tracepoints/syscalls/vocabulary.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"

namespace sonde::tracepoints {
namespace {

// The numbers are part of the kernel's interface, and are written out since a recording may be another machine's.
// A word without =NUMBER has the next value, or the next bit. A dash skips one.
struct WrittenVocabulary {
  std::string_view name;
  uint32_t value_bits;
  std::string_view values;
  std::string_view flags;
};

constexpr uint32_t all_bits = UINT32_MAX;
constexpr std::string_view signal_words =
    "HUP=1 INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP TTIN TTOU URG "
    "XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
constexpr std::string_view x86_64_open_flags =
    "CREAT=0x40 EXCL NOCTTY TRUNC APPEND NONBLOCK SYNC=0x101000 DSYNC=0x1000 ASYNC DIRECT LARGEFILE TMPFILE=0x410000 "
    "DIRECTORY=0x10000 NOFOLLOW NOATIME CLOEXEC - PATH";
constexpr std::string_view arm64_open_flags =
    "CREAT=0x40 EXCL NOCTTY TRUNC APPEND NONBLOCK SYNC=0x101000 DSYNC=0x1000 ASYNC TMPFILE=0x404000 DIRECTORY=0x4000 "
    "NOFOLLOW DIRECT LARGEFILE NOATIME CLOEXEC - PATH";

constexpr WrittenVocabulary written_vocabularies[] = {
    {"access", 0, "", "F=0 R=4 W=2 X=1"},
    {"access_at", 0, "", "SYMLINK_NOFOLLOW=0x100 EACCESS EMPTY_PATH=0x1000"},
    {"arch_prctl", all_bits, "SET_GS=0x1001 SET_FS GET_FS GET_GS GET_CPUID=0x1011 SET_CPUID", ""},
    {"at", 0, "",
     "SYMLINK_NOFOLLOW=0x100 REMOVEDIR SYMLINK_FOLLOW NO_AUTOMOUNT EMPTY_PATH STATX_FORCE_SYNC STATX_DONT_SYNC "
     "RECURSIVE"},
    {"bpf", all_bits,
     "MAP_CREATE MAP_LOOKUP_ELEM MAP_UPDATE_ELEM MAP_DELETE_ELEM MAP_GET_NEXT_KEY PROG_LOAD OBJ_PIN OBJ_GET "
     "PROG_ATTACH PROG_DETACH PROG_TEST_RUN PROG_GET_NEXT_ID MAP_GET_NEXT_ID PROG_GET_FD_BY_ID MAP_GET_FD_BY_ID "
     "OBJ_GET_INFO_BY_FD PROG_QUERY RAW_TRACEPOINT_OPEN BTF_LOAD BTF_GET_FD_BY_ID LINK_CREATE=28",
     ""},
    {"clock", all_bits,
     "REALTIME MONOTONIC PROCESS_CPUTIME_ID THREAD_CPUTIME_ID MONOTONIC_RAW REALTIME_COARSE MONOTONIC_COARSE BOOTTIME "
     "REALTIME_ALARM BOOTTIME_ALARM - TAI",
     ""},
    {"clone", 0xff, signal_words,
     "VM=0x100 FS FILES SIGHAND PIDFD PTRACE VFORK PARENT THREAD NEWNS SYSVSEM SETTLS PARENT_SETTID CHILD_CLEARTID "
     "DETACHED UNTRACED CHILD_SETTID NEWCGROUP NEWUTS NEWIPC NEWUSER NEWPID NEWNET IO"},
    {"close_range", 0, "", "UNSHARE=2 CLOEXEC"},
    {"epoll_op", all_bits, "ADD=1 DEL MOD", ""},
    {"fadvise", all_bits, "NORMAL RANDOM SEQUENTIAL WILLNEED DONTNEED NOREUSE", ""},
    {"family", all_bits,
     "UNSPEC LOCAL INET AX25 IPX APPLETALK NETROM BRIDGE ATMPVC X25 INET6 KEY=15 NETLINK PACKET RDS=21 CAN=29 TIPC "
     "BLUETOOTH ALG=38 NFC VSOCK XDP=44",
     ""},
    {"fcntl", all_bits,
     "DUPFD GETFD SETFD GETFL SETFL GETLK SETLK SETLKW SETOWN GETOWN SETSIG GETSIG SETOWN_EX=15 GETOWN_EX "
     "OFD_GETLK=36 OFD_SETLK OFD_SETLKW SETLEASE=1024 GETLEASE NOTIFY DUPFD_CLOEXEC=1030 SETPIPE_SZ GETPIPE_SZ "
     "ADD_SEALS GET_SEALS",
     ""},
    {"fd_flags", 0, "", "NONBLOCK=0x800 CLOEXEC=0x80000"},
    {"flock", 0, "", "SH EX NB UN"},
    {"futex", 0x7f,
     "WAIT WAKE FD REQUEUE CMP_REQUEUE WAKE_OP LOCK_PI UNLOCK_PI TRYLOCK_PI WAIT_BITSET WAKE_BITSET WAIT_REQUEUE_PI "
     "CMP_REQUEUE_PI LOCK_PI2",
     "PRIVATE_FLAG=0x80 CLOCK_REALTIME"},
    {"ioctl", all_bits,
     "TCGETS=0x5401 TCSETS TCSETSW TCSETSF TCSBRK=0x5409 TCXONC TCFLSH TIOCEXCL TIOCNXCL TIOCSCTTY TIOCGPGRP "
     "TIOCSPGRP TIOCOUTQ TIOCSTI TIOCGWINSZ TIOCSWINSZ FIONREAD=0x541b FIONBIO=0x5421 TIOCNOTTY FIONCLEX=0x5450 "
     "FIOCLEX FIOASYNC TIOCGPTN=0x80045430 TIOCSPTLCK=0x40045431 FICLONE=0x40049409 SIOCGIFCONF=0x8912 SIOCGIFFLAGS "
     "SIOCGIFINDEX=0x8933",
     ""},
    {"itimer", all_bits, "REAL VIRTUAL PROF", ""},
    {"madvise", all_bits,
     "NORMAL RANDOM SEQUENTIAL WILLNEED DONTNEED FREE=8 REMOVE DONTFORK DOFORK MERGEABLE UNMERGEABLE HUGEPAGE "
     "NOHUGEPAGE DONTDUMP DODUMP WIPEONFORK KEEPONFORK COLD PAGEOUT POPULATE_READ POPULATE_WRITE DONTNEED_LOCKED "
     "COLLAPSE",
     ""},
    {"map", 0xf, "SHARED=1 PRIVATE SHARED_VALIDATE",
     "FIXED=0x10 ANONYMOUS 32BIT - GROWSDOWN DENYWRITE=0x800 EXECUTABLE LOCKED NORESERVE POPULATE NONBLOCK STACK "
     "HUGETLB SYNC FIXED_NOREPLACE"},
    {"memfd", 0, "", "CLOEXEC ALLOW_SEALING HUGETLB NOEXEC_SEAL EXEC"},
    {"message", 0, "",
     "OOB PEEK DONTROUTE CTRUNC PROBE TRUNC DONTWAIT EOR WAITALL FIN SYN CONFIRM RST ERRQUEUE NOSIGNAL MORE WAITFORONE "
     "ZEROCOPY=0x4000000 FASTOPEN=0x20000000 CMSG_CLOEXEC"},
    {"mount", 0, "",
     "RDONLY NOSUID NODEV NOEXEC SYNCHRONOUS REMOUNT MANDLOCK DIRSYNC NOSYMFOLLOW - NOATIME NODIRATIME BIND MOVE REC "
     "SILENT POSIXACL UNBINDABLE PRIVATE SLAVE SHARED RELATIME - I_VERSION STRICTATIME LAZYTIME"},
    {"mremap", 0, "", "MAYMOVE FIXED DONTUNMAP"},
    {"msync", 0, "", "ASYNC INVALIDATE SYNC"},
    {"open", 3, "RDONLY WRONLY RDWR", x86_64_open_flags},
    {"policy", 0xff, "NORMAL FIFO RR BATCH - IDLE DEADLINE EXT", "RESET_ON_FORK=0x40000000"},
    {"prctl", all_bits,
     "SET_PDEATHSIG=1 GET_PDEATHSIG GET_DUMPABLE SET_DUMPABLE GET_KEEPCAPS=7 SET_KEEPCAPS SET_NAME=15 GET_NAME "
     "GET_SECCOMP=21 SET_SECCOMP CAPBSET_READ CAPBSET_DROP GET_SECUREBITS=27 SET_SECUREBITS SET_TIMERSLACK "
     "GET_TIMERSLACK SET_MM=35 SET_CHILD_SUBREAPER GET_CHILD_SUBREAPER SET_NO_NEW_PRIVS GET_NO_NEW_PRIVS "
     "GET_TID_ADDRESS SET_THP_DISABLE GET_THP_DISABLE CAP_AMBIENT=47 SET_VMA=0x53564d41 SET_PTRACER=0x59616d61",
     ""},
    {"prot", 0, "", "NONE=0 READ=1 WRITE EXEC SEM GROWSDOWN=0x1000000 GROWSUP"},
    {"random", 0, "", "NONBLOCK RANDOM INSECURE"},
    {"rename", 0, "", "NOREPLACE EXCHANGE WHITEOUT"},
    {"rlimit", all_bits,
     "CPU FSIZE DATA STACK CORE RSS NPROC NOFILE MEMLOCK AS LOCKS SIGPENDING MSGQUEUE NICE RTPRIO RTTIME", ""},
    {"seccomp", all_bits, "SET_MODE_STRICT SET_MODE_FILTER GET_ACTION_AVAIL GET_NOTIF_SIZES", ""},
    {"shutdown", all_bits, "RD WR RDWR", ""},
    {"sigmask_how", all_bits, "BLOCK UNBLOCK SETMASK", ""},
    {"signal", all_bits, signal_words, ""},
    {"socket_level", all_bits, "IP SOCKET TCP=6 UDP=17 IPV6=41 RAW=255 PACKET=263 NETLINK=270", ""},
    {"socket_type", 0xf, "STREAM=1 DGRAM RAW RDM SEQPACKET DCCP PACKET=10", "NONBLOCK=0x800 CLOEXEC=0x80000"},
    {"statx", 0, "", "TYPE MODE NLINK UID GID ATIME MTIME CTIME INO SIZE BLOCKS BTIME MNT_ID DIOALIGN"},
    {"socketcall", all_bits,
     "SOCKET=1 BIND CONNECT LISTEN ACCEPT GETSOCKNAME GETPEERNAME SOCKETPAIR SEND RECV SENDTO RECVFROM SHUTDOWN "
     "SETSOCKOPT GETSOCKOPT SENDMSG RECVMSG ACCEPT4 RECVMMSG SENDMMSG",
     ""},
    {"timer", 0, "", "ABSTIME CANCEL_ON_SET"},
    {"umount", 0, "", "FORCE DETACH EXPIRE NOFOLLOW"},
    {"wait", 0, "", "NOHANG UNTRACED EXITED CONTINUED NOWAIT=0x1000000 NOTHREAD=0x20000000 ALL CLONE"},
    {"whence", all_bits, "SET CUR END DATA HOLE", ""},
};

std::vector<Vocabulary::Word> number_words(std::string_view text, bool are_flags) {
  std::vector<Vocabulary::Word> words;
  uint32_t number = are_flags ? 1 : 0;
  for (std::string_view word : split_list(text, ' ')) {
    const std::string_view name = take_until(word, '=');
    number = parse_unsigned(word).value_or(number);
    if (name != "-") words.push_back({number, name});
    number = are_flags ? number << 1 : number + 1;
  }
  return words;
}

}  // namespace

std::string_view Vocabulary::value_name(uint32_t value) const {
  const auto found = std::ranges::find(values, value, &Word::number);
  return found == values.end() ? std::string_view() : found->name;
}

std::map<std::string_view, Vocabulary> make_vocabularies(SyscallMachine machine) {
  std::map<std::string_view, Vocabulary> all;
  for (const WrittenVocabulary& written : written_vocabularies) {
    all[written.name] = {written.value_bits, number_words(written.values, false), number_words(written.flags, true)};
  }
  if (machine == SyscallMachine::arm64) all["open"].flags = number_words(arm64_open_flags, true);
  return all;
}

ErrnoName name_errno(int number) {
  // A program never sees these, but the tracepoint comes before the kernel acts on them.
  switch (number) {
    case 512:
      return {"ERESTARTSYS", "Interrupted by a signal; may be restarted"};
    case 513:
      return {"ERESTARTNOINTR", "Interrupted by a signal; will be restarted"};
    case 514:
      return {"ERESTARTNOHAND", "Interrupted by a signal; restarted unless it is handled"};
    case 516:
      return {"ERESTART_RESTARTBLOCK", "Interrupted by a signal; resumed unless it is handled"};
    case 524:
      return {"ENOTSUPP", "Operation not supported"};
    default:
      break;
  }
  // By number. strerrorname_np knows them too, but only from glibc 2.32.
  static const std::vector<std::string_view> names = split_list(
      "- EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN ENOMEM EACCES EFAULT ENOTBLK EBUSY "
      "EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY ETXTBSY EFBIG ENOSPC ESPIPE EROFS EMLINK "
      "EPIPE EDOM ERANGE EDEADLK ENAMETOOLONG ENOLCK ENOSYS ENOTEMPTY ELOOP - ENOMSG EIDRM ECHRNG EL2NSYNC EL3HLT "
      "EL3RST ELNRNG EUNATCH ENOCSI EL2HLT EBADE EBADR EXFULL ENOANO EBADRQC EBADSLT - EBFONT ENOSTR ENODATA ETIME "
      "ENOSR ENONET ENOPKG EREMOTE ENOLINK EADV ESRMNT ECOMM EPROTO EMULTIHOP EDOTDOT EBADMSG EOVERFLOW ENOTUNIQ "
      "EBADFD EREMCHG ELIBACC ELIBBAD ELIBSCN ELIBMAX ELIBEXEC EILSEQ ERESTART ESTRPIPE EUSERS ENOTSOCK "
      "EDESTADDRREQ EMSGSIZE EPROTOTYPE ENOPROTOOPT EPROTONOSUPPORT ESOCKTNOSUPPORT EOPNOTSUPP EPFNOSUPPORT "
      "EAFNOSUPPORT EADDRINUSE EADDRNOTAVAIL ENETDOWN ENETUNREACH ENETRESET ECONNABORTED ECONNRESET ENOBUFS EISCONN "
      "ENOTCONN ESHUTDOWN ETOOMANYREFS ETIMEDOUT ECONNREFUSED EHOSTDOWN EHOSTUNREACH EALREADY EINPROGRESS ESTALE "
      "EUCLEAN ENOTNAM ENAVAIL EISNAM EREMOTEIO EDQUOT ENOMEDIUM EMEDIUMTYPE ECANCELED ENOKEY EKEYEXPIRED "
      "EKEYREVOKED EKEYREJECTED EOWNERDEAD ENOTRECOVERABLE ERFKILL EHWPOISON",
      ' ');
  if (number <= 0 || static_cast<size_t>(number) >= names.size() || names[static_cast<size_t>(number)] == "-")
    return {};
  return {names[static_cast<size_t>(number)], std::strerror(number)};
}

}  // namespace sonde::tracepoints
