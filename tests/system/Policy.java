import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses endless retention to topics whose names start with "strict", and does not say why. */
public class Policy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (topic.topic().startsWith("strict") && "-1".equals(topic.configs().get("retention.ms"))) {
            throw new PolicyViolationException("Not on this plan.");
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
