package org.kemward.internal.tls;

import java.security.Key;
import java.security.Security;
import java.security.interfaces.ECKey;
import java.security.interfaces.RSAKey;
import java.time.DateTimeException;
import java.time.LocalDate;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntPredicate;
import java.util.function.Predicate;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import javax.net.ssl.SSLHandshakeException;

/** A security property such as {@code jdk.tls.disabledAlgorithms}. The JDK's java.security file gives the syntax. */
final class DisabledAlgorithms {
    private static final String CURVES = "jdk.disabled.namedCurves";
    private static final Pattern CURVE_OF_TWO_WORDS = Pattern.compile("(?i)(NIST|X9\\.62) \\S+");
    private static final Pattern JOINTS = Pattern.compile("(?i)/|with|and");
    private static final Pattern HYPHEN_IN_DIGEST = Pattern.compile("(?<=^sha)-(?=\\d)");
    private static final Map<String, DisabledAlgorithms> LATEST = new ConcurrentHashMap<>();

    private sealed interface Condition {}

    private record KeySize(IntPredicate isDisabled) implements Condition {}

    private record DenyAfter(LocalDate day) implements Condition {}

    private record Usage(List<String> uses) implements Condition {}

    /** It is about a chain's root, which only the trust manager knows. */
    private record JdkCa() implements Condition {}

    private record Rule(String algorithm, List<Condition> conditions) {}

    private final List<String> source;
    private final Set<String> names = new HashSet<>();
    private final List<Pattern> suitePatterns = new ArrayList<>();
    private final List<Rule> rules = new ArrayList<>();

    /** The same object is returned until the property changes. */
    static DisabledAlgorithms in(String property) throws SSLHandshakeException {
        List<String> source = List.of(valueOf(property), valueOf(CURVES));
        DisabledAlgorithms known = LATEST.get(property);
        if (known == null || !known.source.equals(source)) {
            known = new DisabledAlgorithms(property, source);
            LATEST.put(property, known);
        }
        return known;
    }

    private static String valueOf(String property) {
        return Objects.requireNonNullElse(Security.getProperty(property), "");
    }

    private DisabledAlgorithms(String property, List<String> source) throws SSLHandshakeException {
        this.source = source;
        List<String> entries = new ArrayList<>(entries(source.getFirst()));
        if (entries.removeIf(("include " + CURVES)::equalsIgnoreCase)) {
            entries.addAll(entries(source.getLast()));
        }
        for (String entry : entries) {
            try {
                add(entry);
            } catch (IllegalArgumentException | DateTimeException e) {
                throw new SSLHandshakeException(property + " has an entry that cannot be read: " + entry, e);
            }
        }
    }

    private static List<String> entries(String list) {
        return Arrays.stream(list.replace("\"", "").split(",")).map(entry -> entry.trim().replaceAll("\\s+", " "))
                .filter(entry -> !entry.isEmpty()).toList();
    }

    private void add(String entry) {
        String[] words = entry.split(" ", 2);
        if (entry.contains("*")) {
            if (!entry.startsWith("TLS_")) {
                throw new IllegalArgumentException("a pattern must start with TLS_");
            }
            suitePatterns.add(Pattern.compile(
                    Arrays.stream(entry.split("\\*", -1)).map(Pattern::quote).collect(Collectors.joining(".*"))));
        } else if (words.length == 1 || CURVE_OF_TWO_WORDS.matcher(entry).matches()) {
            names.add(plain(entry));
        } else {
            rules.add(new Rule(plain(words[0]),
                    Arrays.stream(words[1].split("&", -1)).map(DisabledAlgorithms::condition).toList()));
        }
    }

    private static Condition condition(String text) {
        List<String> words = List.of(text.trim().toLowerCase(Locale.ROOT).split(" "));
        return switch (words.getFirst()) {
            case String word when word.equals("keysize") && words.size() == 3 ->
                new KeySize(comparison(words.get(1), Integer.parseInt(words.get(2))));
            case String word when word.equals("denyafter") && words.size() == 2 ->
                new DenyAfter(LocalDate.parse(words.get(1)));
            case "usage" -> new Usage(words.subList(1, words.size()));
            case "jdkca" -> new JdkCa();
            default -> throw new IllegalArgumentException(text + " is no condition");
        };
    }

    private static IntPredicate comparison(String operator, int limit) {
        return switch (operator) {
            case "<" -> size -> size < limit;
            case "<=" -> size -> size <= limit;
            case "==" -> size -> size == limit;
            case "!=" -> size -> size != limit;
            case ">=" -> size -> size >= limit;
            case ">" -> size -> size > limit;
            default -> throw new IllegalArgumentException(operator + " is no operator");
        };
    }

    /** Case does not count, and SHA-256 is SHA256. */
    private static String plain(String name) {
        return HYPHEN_IN_DIGEST.matcher(name.toLowerCase(Locale.ROOT)).replaceFirst("");
    }

    /** SHA256withRSA is disabled under its own name, as SHA256 and as RSA. */
    private static List<String> withParts(String name) {
        List<String> all = new ArrayList<>(List.of(plain(name)));
        JOINTS.splitAsStream(name).map(DisabledAlgorithms::plain).forEach(all::add);
        return all;
    }

    /** Whether {@code name} or a part of it is disabled with no condition. */
    boolean disables(String name) {
        return withParts(name).stream().anyMatch(names::contains)
                || suitePatterns.stream().anyMatch(pattern -> pattern.matcher(name).matches());
    }

    /** Whether {@code name} is disabled for HandshakeSignature or CertificateSignature. */
    boolean disablesFor(String name, String use) {
        return startsRule(name, first -> first instanceof Usage(List<String> uses) && uses.contains(plain(use)));
    }

    /** Whether a curve is disabled by its size. */
    boolean disablesCurve(ECKey key) {
        return startsRule("EC", first -> first instanceof KeySize size && size.isDisabled.test(sizeOf(key)));
    }

    /** Where there is no certificate, the JDK goes by a rule's first condition alone. */
    private boolean startsRule(String name, Predicate<Condition> test) {
        String wanted = plain(name);
        return rules.stream().anyMatch(rule -> rule.algorithm.equals(wanted) && test.test(rule.conditions.getFirst()));
    }

    /**
     * Whether a rule about one of {@code algorithms} holds for {@code key}. {@code use} is TLSServer or TLSClient, or
     * empty to leave out the rules that name a usage.
     */
    boolean disables(Collection<String> algorithms, Key key, String use) {
        List<String> wanted = algorithms.stream().flatMap(name -> withParts(name).stream()).toList();
        return rules.stream().filter(rule -> wanted.contains(rule.algorithm))
                .anyMatch(rule -> rule.conditions.stream().allMatch(condition -> switch (condition) {
                    case KeySize size -> rule.algorithm.equalsIgnoreCase(key.getAlgorithm()) && sizeOf(key) > 0
                            && size.isDisabled.test(sizeOf(key));
                    case DenyAfter(LocalDate day) -> !LocalDate.now(ZoneOffset.UTC).isBefore(day);
                    case Usage(List<String> uses) -> uses.contains(plain(use));
                    case JdkCa _ -> false;
                }));
    }

    /** Zero for a key whose parameter set stands in for a size. */
    private static int sizeOf(Object key) {
        return switch (key) {
            case RSAKey rsa -> rsa.getModulus().bitLength();
            case ECKey ec -> ec.getParams().getOrder().bitLength();
            default -> 0;
        };
    }
}
