#include "base/proc/port_owner.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/proc/privileged.h"
#include "base/proc/procfs.h"

enum {
    MOST_POD_DESCRIPTORS = 16384, /* so that one pod's search does not keep the others waiting */
};

struct descriptor_info {
    uint64_t mount;
    uint64_t inode;
};

/* Unlike /proc/PID/fd, another user's fdinfo can be read with CAP_SYS_PTRACE alone. */
static struct descriptor_info read_fdinfo(const char *process, int fd)
{
    CLEANUP(freep) char *path = memory_format("/proc/%s/fdinfo/%d", process, fd);
    CLEANUP(closep) int file = open(path, O_RDONLY | O_CLOEXEC);
    char text[160] = "";

    if (file < 0 || read(file, text, sizeof(text) - 1) < 0)
        return (struct descriptor_info){0};

    const char *mount = strstr(text, "\nmnt_id:");
    const char *inode = strstr(text, "\nino:");

    if (!mount || !inode)
        return (struct descriptor_info){0};
    return (struct descriptor_info){strtoull(strchr(mount, ':') + 1, NULL, 10),
                                    strtoull(strchr(inode, ':') + 1, NULL, 10)};
}

int port_open(struct port *port, const char *host, uint16_t number, struct error *error)
{
    int r = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &port->addresses);

    port->number = number;
    if (r)
        return error_set(error, -ENOENT, "cannot look up %s: %s", host, gai_strerror(r));
    for (const struct addrinfo *address = port->addresses; address; address = address->ai_next) {
        CLEANUP(closep) int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

        if (fd >= 0 && bind(fd, address->ai_addr, address->ai_addrlen) == 0) {
            port->socket_mount = read_fdinfo("self", fd).mount;
            return 0;
        }
    }
    return error_set(error, -EINVAL, "%s is not an address of this machine, so its server cannot be fenced",
                     host);
}

void port_release(struct port *port)
{
    if (port->addresses)
        freeaddrinfo(TAKE(port->addresses));
}

static struct in6_addr ipv4_as_ipv6(uint32_t address)
{
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), address}};
}

static bool reaches(const struct port *port, const struct in6_addr *bound)
{
    for (const struct addrinfo *address = port->addresses; address; address = address->ai_next) {
        bool is_ipv4 = address->ai_family == AF_INET;
        struct in6_addr any = ipv4_as_ipv6(INADDR_ANY);
        struct in6_addr wanted = is_ipv4
                                     ? ipv4_as_ipv6(((struct sockaddr_in *)address->ai_addr)->sin_addr.s_addr)
                                     : ((struct sockaddr_in6 *)address->ai_addr)->sin6_addr;

        if (IN6_IS_ADDR_UNSPECIFIED(bound) || IN6_ARE_ADDR_EQUAL(bound, &wanted) ||
            (is_ipv4 && IN6_ARE_ADDR_EQUAL(bound, &any)))
            return true;
    }
    return false;
}

/* The kernel prints each word of an address as a number. */
static struct in6_addr read_address(const char *text)
{
    struct in6_addr address = {0};
    size_t words = strcspn(text, ":") / 8;

    for (size_t i = 0; i < words && i < ARRAY_SIZE(address.s6_addr32); i++) {
        CLEANUP(freep) char *word = memory_copy_n(text + 8 * i, 8);

        address.s6_addr32[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    return words == 1 ? ipv4_as_ipv6(address.s6_addr32[0]) : address;
}

/* The kernel lists the listening sockets first, so this stops at the first other one. */
static void list_table(const struct port *port, const char *path, struct port_sockets *sockets)
{
    FILE *table = fopen(path, "re");
    char line[256];
    char local[64];
    char state[8];
    char inode[32];

    if (!table)
        return;
    for (bool head = true; fgets(line, sizeof(line), table); head = false) {
        if (head)
            continue;
        if (sscanf(line, "%*s %63s %*s %7s %*s %*s %*s %*s %*s %31s", local, state, inode) != 3 ||
            strtol(state, NULL, 16) != TCP_LISTEN || !strchr(local, ':'))
            break;

        struct in6_addr bound = read_address(local);

        if (strtoul(strchr(local, ':') + 1, NULL, 16) == port->number && reaches(port, &bound) &&
            sockets->count < PORT_MAX_SOCKETS)
            sockets->inodes[sockets->count++] = strtoull(inode, NULL, 10);
    }
    (void)fclose(table);
}

void port_list(const struct port *port, struct port_sockets *sockets)
{
    sockets->count = 0;
    list_table(port, "/proc/self/net/tcp", sockets);
    list_table(port, "/proc/self/net/tcp6", sockets);
}

/* `unread` is how many more descriptors may be read. */
static void add_holders(const struct port *port, const struct port_sockets *sockets, pid_t pid,
                        struct buffer *holders, size_t *unread)
{
    CLEANUP(freep) char *process = memory_format("%d", pid);
    CLEANUP(freep) char *path = procfs_path(pid, "fdinfo");
    CLEANUP(procfs_list_closep) DIR *directory = opendir(path);

    for (int fd; *unread && (fd = procfs_list_next(directory)) >= 0; --*unread) {
        struct descriptor_info found = read_fdinfo(process, fd);
        bool is_listening = false;

        for (size_t i = 0; found.mount == port->socket_mount && i < sockets->count; i++)
            is_listening |= found.inode == sockets->inodes[i];
        /* An ancestor of this process is taken for a service manager, which keeps a copy of the socket that
         * it has passed to the server. */
        if (is_listening && !procfs_descends_from(getpid(), pid))
            buffer_add(holders, &(struct port_holder){pid, fd, found.inode}, sizeof(struct port_holder));
    }
}

static int choose_common_ancestor(const struct port *port, const struct port_sockets *sockets,
                                  const struct port_holder *all, size_t count, struct port_holder *holder,
                                  struct error *error)
{
    for (size_t i = 0, at; i < sockets->count; i++) {
        for (at = 0; at < count && all[at].inode != sockets->inodes[i];)
            at++;
        if (at == count)
            return error_set(error, -ESRCH,
                             "the process that listens on port %u cannot be seen: that takes its pid "
                             "namespace (shareProcessNamespace in a pod), and CAP_SYS_PTRACE",
                             port->number);
    }
    for (size_t i = 0; i < count; i++) {
        if (!i || procfs_descends_from(holder->pid, all[i].pid))
            *holder = all[i];
    }
    for (size_t i = 0; i < count; i++) {
        if (all[i].pid != holder->pid && !procfs_descends_from(all[i].pid, holder->pid))
            return error_set(error, -ENOTUNIQ,
                             "processes %d and %d both listen on port %u; give --pid their parent",
                             holder->pid, all[i].pid, port->number);
    }
    return 0;
}

struct holder_search {
    struct port_holder holder;
    struct error error;
};

/* Looks at every process, or only at those of `pod`. */
static int search_processes(const struct port *port, const struct port_sockets *sockets,
                            const struct pod_name *pod, struct port_holder *holder, struct error *error)
{
    CLEANUP(procfs_list_closep) DIR *processes = procfs_list_processes();
    CLEANUP(buffer_release) struct buffer holders = {0};
    size_t unread = pod ? MOST_POD_DESCRIPTORS : SIZE_MAX;

    if (!sockets->count)
        return error_set(error, -ESRCH, "no server listens on port %u", port->number);
    for (pid_t pid; (pid = procfs_list_next(processes)) >= 0;) {
        if (!pod || pod_has_process(pod, pid))
            add_holders(port, sockets, pid, &holders, &unread);
    }
    if (!unread)
        return error_set(
            error, -E2BIG,
            "the pod has over %d open files, which are too many to search; give --pid the server's",
            MOST_POD_DESCRIPTORS);
    return choose_common_ancestor(port, sockets, (struct port_holder *)holders.data,
                                  holders.length / sizeof(*holder), holder, error);
}

int port_find_holder_in_pod(uint16_t number, const struct port_sockets *sockets, const struct pod_name *pod,
                            struct port_holder *holder, struct error *error)
{
    CLEANUP(closep) int any_socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct port port = {.number = number, .socket_mount = read_fdinfo("self", any_socket).mount};

    return search_processes(&port, sockets, pod, holder, error);
}

static int find_holder(const void *context, void *data, const int fds[PRIVILEGED_MAX_FDS])
{
    const struct port *port = context;
    struct holder_search *search = data;
    struct port_sockets sockets;

    (void)fds;
    port_list(port, &sockets);
    return search_processes(port, &sockets, NULL, &search->holder, &search->error);
}

static int check_holder(const void *context, void *data, const int fds[PRIVILEGED_MAX_FDS])
{
    const struct port *port = context;
    const struct port_holder *holder = data;
    CLEANUP(freep) char *process = memory_format("%d", holder->pid);
    struct descriptor_info found = read_fdinfo(process, holder->fd);

    (void)fds;
    return found.mount == port->socket_mount && found.inode == holder->inode;
}

static const struct privileged_task find_task = {.run = find_holder,
                                                 .data_size = sizeof(struct holder_search)};
static const struct privileged_task check_task = {.run = check_holder,
                                                  .data_size = sizeof(struct port_holder)};

void port_allow_privileged(const struct port *port)
{
    privileged_allow(&find_task, port);
    privileged_allow(&check_task, port);
}

int port_find_holder(const struct port *port, struct port_holder *holder, struct error *error)
{
    struct holder_search search = {.error = {"the privileged process does not answer"}};
    int r = privileged_run(&find_task, port, &search, NULL);

    if (r < 0)
        *error = search.error;
    else
        *holder = search.holder;
    return r;
}

bool port_is_held(const struct port *port, const struct port_holder *holder)
{
    struct port_holder copy = *holder;

    return privileged_run(&check_task, port, &copy, NULL) > 0;
}
