import javax.net.ssl.SSLParameters;
import javax.net.ssl.SSLSocket;
import javax.net.ssl.SSLSocketFactory;

/**
 * A TLS 1.2 client on the JDK's own TLS, whose stores the javax.net.ssl properties name. It sends standard input to the
 * port given, and prints as many bytes of the reply.
 */
public class Tls12Client {
    public static void main(String[] arguments) throws Exception {
        int port = Integer.parseInt(arguments[0]);
        try (SSLSocket socket = (SSLSocket) SSLSocketFactory.getDefault().createSocket("127.0.0.1", port)) {
            SSLParameters parameters = socket.getSSLParameters();
            parameters.setProtocols(new String[] {"TLSv1.2"});
            parameters.setEndpointIdentificationAlgorithm("HTTPS");
            socket.setSSLParameters(parameters);
            byte[] message = System.in.readAllBytes();
            socket.getOutputStream().write(message);
            System.out.write(socket.getInputStream().readNBytes(message.length));
            System.out.flush();
        }
    }
}
