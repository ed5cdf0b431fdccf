package org.kemward.internal.tls;

import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A protection report, as the engine wrote it. */
public record Report(String json) {
    /** The session value under which it travels, since {@code HttpClient} hides a session's class. */
    public static final String KEY = "org.kemward.protection";

    /** A field that holds a name, a boolean or null. A peer's text cannot pose as one: its quotes are escaped. */
    public String field(String name) {
        Matcher found = Pattern.compile("[{,]\"" + name + "\":\"?([\\w.+-]*)").matcher(json);
        return found.find() ? found.group(1) : "";
    }

    public boolean isResumed() {
        return field("handshake").equals("resumed");
    }
}
