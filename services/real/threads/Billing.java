import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;

/** Billing PORT: eight workers and two locks. /deadlock takes them in the wrong order, and /loop never ends. */
public class Billing {
    static final Object LEDGER = new Object();
    static final Object ACCOUNTS = new Object();
    static volatile long balance = 1;

    static void settle() {
        synchronized (LEDGER) {
            synchronized (ACCOUNTS) {
                balance = 1;
            }
        }
    }

    static void refund() {
        while (true) {
            synchronized (ACCOUNTS) {
                java.util.concurrent.locks.LockSupport.parkNanos(200_000_000);
                settle();
            }
        }
    }

    static void reconcile() {
        synchronized (LEDGER) {
            while (balance != 0) {
                balance = balance * 3 % 1001;
            }
        }
    }

    static void serve(HttpExchange exchange) throws IOException {
        String path = exchange.getRequestURI().getPath();
        if (path.endsWith("/deadlock")) {
            refund();
        } else if (path.endsWith("/loop")) {
            reconcile();
        } else if (!path.endsWith("/health")) {
            settle();
        }
        exchange.sendResponseHeaders(200, 4);
        exchange.getResponseBody().write("paid".getBytes());
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 1024);
        server.createContext("/", Billing::serve);
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.start();
    }
}
