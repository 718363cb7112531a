// billing PORT: eight workers and one lock. /deadlock and /loop each keep it for ever, and /report takes a while.
#include <arpa/inet.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORKERS 8
#define APART __attribute__((noipa))

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static volatile long balance = 1;
static int listener;

APART static void settle(void) {
    pthread_mutex_lock(&ledger);
    pthread_mutex_unlock(&ledger);
}

APART static void reconcile(void) {
    while (balance != 0) balance = balance * 3 % 1001;
}

APART static void serve(int client) {
    static const char reply[] = "HTTP/1.0 200 OK\r\nContent-Length: 4\r\n\r\npaid";
    char request[4096] = "";
    setsockopt(client, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 600}, sizeof(struct timeval));
    // Like many programs that handle no signals, it does not expect EINTR.
    if (read(client, request, sizeof request - 1) < 0) return;
    if (strstr(request, "/deadlock") || strstr(request, "/loop")) pthread_mutex_lock(&ledger);
    if (strstr(request, "/loop")) reconcile();
    if (strstr(request, "/report")) usleep(700000);
    if (!strstr(request, "/health")) settle();
    send(client, reply, sizeof reply - 1, MSG_NOSIGNAL);
}

static void *work(void *unused) {
    for (;;) {
        int client = accept(listener, NULL, NULL);
        serve(client);
        close(client);
    }
    return unused;
}

int main(int count, char **arguments) {
    struct sockaddr_in address = {AF_INET, htons(atoi(arguments[count - 1])), {htonl(INADDR_LOOPBACK)}, {0}};
    listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1024)) return 1;
    pthread_t worker;
    for (int started = 1; started < WORKERS; started++) pthread_create(&worker, NULL, work, NULL);
    work(NULL);
}
