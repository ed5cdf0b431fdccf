package org.kemward.internal.tls;

import java.net.InetAddress;
import java.security.cert.CertificateParsingException;
import java.security.cert.X509Certificate;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import javax.net.ssl.SNIHostName;
import javax.net.ssl.SNIServerName;

/** Host names and addresses. Nothing here asks a resolver. */
final class HostNames {
    private static final Integer DNS_NAME = 2;
    private static final Integer IP_ADDRESS = 7;

    private HostNames() {}

    /** Null unless {@code host} is a literal. */
    static InetAddress address(String host) {
        try {
            return InetAddress.ofLiteral(host);
        } catch (IllegalArgumentException isAName) {
            return null;
        }
    }

    static List<SNIServerName> toServerNames(String host) {
        try {
            return List.of(new SNIHostName(plain(host)));
        } catch (IllegalArgumentException isNoHostName) {
            return List.of();
        }
    }

    private static String plain(String name) {
        return (name.endsWith(".") ? name.substring(0, name.length() - 1) : name).toLowerCase(Locale.ROOT);
    }

    /** RFC 9525, section 6: alternative names only, and a wildcard only as the whole first label. */
    static boolean isIn(String host, X509Certificate leaf) throws CertificateParsingException {
        Collection<List<?>> names = leaf.getSubjectAlternativeNames();
        if (host == null || names == null) {
            return false;
        }
        InetAddress address = address(host);
        String wanted = plain(host);
        String wildcard = wanted.replaceFirst("^[^.]+(?=\\.[^.]+\\.)", "*");
        return names.stream().anyMatch(entry -> entry.get(1) instanceof String name && (address == null
                ? DNS_NAME.equals(entry.getFirst()) && (plain(name).equals(wanted) || plain(name).equals(wildcard))
                : IP_ADDRESS.equals(entry.getFirst()) && address.equals(address(name))));
    }
}
